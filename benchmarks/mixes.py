"""The seeded mixes of tests that the sweep's benchmarks share."""

from __future__ import annotations

import math
import random
from typing import Sequence

from ipu_tensorflow_addons.pod.simulated_sweeps import Test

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
