"""Gives each test a group of IPUs, so that all IPUs finish at about one time.

Bazel cannot be told which test to start first. But groups nest, so once each
test has its group, the sweep takes as long as the busiest IPU's work, whatever
the order. The schedule makes that as short as it can.
"""

from __future__ import annotations

import statistics
from typing import Mapping, Sequence

from ipu_tensorflow_addons.sdk.hardware import Device

# With fewer durations than this, it is better to place tests as they come.
_MIN_SHARE_KNOWN = 0.8
# Between one test's end and the next one's start, while Bazel prepares it.
_GAP_SECONDS = 0.3


def schedule(
  sizes: Mapping[str, int],
  durations: Mapping[str, float],
  devices: Sequence[Device],
) -> dict[str, Device]:
  """Places the longest test first, each on the device with the least work.

  Args:
    sizes: The number of IPUs that each test needs.
    durations: The seconds that tests took before. The others count as typical.
    devices: Those that may be used, which include one of each test's size.

  Returns:
    Each test's device, or nothing if too few durations are known.
  """
  known = [durations[test] for test in sizes if test in durations]
  if not known or len(known) < _MIN_SHARE_KNOWN * len(sizes):
    return {}
  typical = statistics.median(known)
  cost = {test: durations.get(test, typical) + _GAP_SECONDS for test in sizes}
  work = {ipu: 0.0 for device in devices for ipu in device.ipus}

  def load(device: Device) -> list[float]:
    """Returns its IPUs' work, so that devices compare by the busiest first."""
    return sorted((work[ipu] for ipu in device.ipus), reverse=True)

  device_of: dict[str, Device] = {}
  for test in sorted(sizes, key=lambda test: (-cost[test], test)):
    fitting = [device for device in devices if len(device.ipus) == sizes[test]]
    device_of[test] = min(fitting, key=load)
    for ipu in device_of[test].ipus:
      work[ipu] += cost[test]
  return device_of
