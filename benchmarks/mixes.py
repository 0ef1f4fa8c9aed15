"""The seeded mixes of tests that the sweep's benchmarks share."""

from __future__ import annotations

import math
import random
from typing import Sequence

from ipu_tensorflow_addons.pod.inquiry import Inquiry
from ipu_tensorflow_addons.pod.simulated_sweeps import Test
from ipu_tensorflow_addons.pod.waiting_list import Stage, Ticket, WaitingList
from ipu_tensorflow_addons.sdk import hardware

_SHARES = {1: 40, 2: 25, 4: 20, 8: 10, 16: 5}
_SIGMA = 1  # Of a duration's logarithm.


def mix(seed: int, count: int, mean: float, pod: int = 16) -> list[Test]:
  """Returns tests of random sizes that fit a pod, with log-normal durations."""
  generator = random.Random(seed)
  shares = {size: share for size, share in _SHARES.items() if size <= pod}
  sizes = generator.choices(list(shares), list(shares.values()), k=count)
  mu = math.log(mean) - _SIGMA**2 / 2
  return [Test(size, generator.lognormvariate(mu, _SIGMA)) for size in sizes]


def lower_bound(tests: Sequence[Test], pod: int) -> float:
  """Returns the seconds that no schedule on `pod` IPUs can beat."""
  work = sum(test.ipus * test.seconds for test in tests)
  return max(work / pod, *(test.seconds for test in tests))


def blind_seconds(tests: Sequence[Test], pod: int, seed: int) -> float:
  """Returns the time of a sweep that has no durations, and no overhead at all.

  The tests arrive in a random order, and the sweep's own rule places them.
  """
  devices = hardware.aligned_devices(pod)
  waiting = WaitingList(devices, Inquiry(devices).choices, durations={})
  for index in random.Random(seed).sample(range(len(tests)), len(tests)):
    waiting.add(Ticket(str(index), "", tests[index].ipus, Stage.READY))
  now = 0.0
  ends: dict[Ticket, float] = {}
  while True:
    for ticket, device in waiting.to_start():
      ticket.stage, ticket.ipus = Stage.HOLDING, device.ipus
      ends[ticket] = now + tests[int(ticket.test)].seconds
    if not ends:
      return now
    first = min(ends, key=ends.__getitem__)
    now = ends.pop(first)
    waiting.remove(first)
