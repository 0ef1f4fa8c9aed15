"""Gives each test a group of IPUs, so that all IPUs finish at about one time.

Bazel cannot be told which test to start first. But groups nest, so once each
test has its group, the sweep takes as long as the busiest IPU's work, whatever
the order. The plan makes that as short as it can.
"""

from __future__ import annotations

import statistics
from typing import Mapping, Sequence

from ipu_tensorflow_addons.sdk.hardware import Device

# With fewer durations than this, a plan is worse than packing as tests come.
_SHARE_KNOWN = 0.8
# Between one test's end and the next one's start, while Bazel prepares it.
_GAP_SECONDS = 0.3


def make(
  sizes: Mapping[str, int],
  durations: Mapping[str, float],
  devices: Sequence[Device],
) -> dict[str, Device]:
  """Returns each test's device, or nothing if too few durations are known."""
  known = [durations[test] for test in sizes if test in durations]
  if not known or len(known) < _SHARE_KNOWN * len(sizes):
    return {}
  typical = statistics.median(known)
  cost = {test: durations.get(test, typical) + _GAP_SECONDS for test in sizes}
  work = {ipu: 0.0 for device in devices for ipu in device.ipus}
  plan: dict[str, Device] = {}

  def busiest_first(device: Device) -> list[float]:
    return sorted((work[ipu] for ipu in device.ipus), reverse=True)

  # Longest first, each where there is least work.
  for test in sorted(sizes, key=lambda test: (-cost[test], test)):
    fitting = (device for device in devices if len(device.ipus) == sizes[test])
    plan[test] = min(fitting, key=busiest_first)
    for ipu in plan[test].ipus:
      work[ipu] += cost[test]
  return plan
