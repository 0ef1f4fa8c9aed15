"""Finds the partition with the least compute plus transfer, exactly.

Each of the two is a maximum over the stages, so their sum does not suit one
dynamic programme. Under a cap on transfer, compute alone does. It only grows as
the cap falls, so one solution bounds a whole interval of caps, and a branch and
bound tries only a few.
"""

from __future__ import annotations

import heapq
from typing import NamedTuple

import numpy as np

from ipu_tensorflow_addons.planning import costs, formats, misfits
from ipu_tensorflow_addons.planning.costs import INF

_ENDS_AT_ONCE = 128


class _Solution(NamedTuple):
  partition: list[int]
  compute: int
  transfer: int


class _Problem:
  """The search for the least compute, under a cap on each stage's transfer."""

  def __init__(
    self,
    profile: formats.ModelInfo,
    cluster: formats.IPUClusterInfo,
    limit: int,
  ) -> None:
    self._receive, self._send = costs.transfers(profile, cluster)
    self._before = costs.cycles_before(profile)
    self._furthest = costs.furthest_ends(profile, limit)
    self._cuts = np.flatnonzero(costs.allowed_cuts(profile))[1:]
    self.least_transfer = int(max(self._receive.min(1) + self._send.min(1)))

  def _best_starts(
    self,
    ipu: int,
    starts: np.ndarray,
    so_far: np.ndarray,
    ends: np.ndarray,
    cap: int,
  ) -> tuple[np.ndarray, np.ndarray]:
    """For each end of a stage, returns its best start and the compute then."""
    ends = ends[:, None]
    computes = np.maximum(so_far, self._before[ends] - self._before[starts])
    computes[
      (ends <= starts)
      | (ends > self._furthest[starts])
      | (self._receive[ipu, starts] > cap - self._send[ipu, ends - 1])
    ] = INF
    return starts[computes.argmin(1)], computes.min(1)

  def solve(self, cap: int, most_compute: int) -> _Solution | None:
    """Returns the least compute within both limits, or None."""
    ipus, layers = self._receive.shape
    before, cuts = self._before, self._cuts
    most_compute = min(most_compute, int(before[-1]))
    # The cuts that the stages so far can reach, and their least compute.
    starts, so_far = np.array([0]), np.array([0])
    start_of = np.zeros((ipus, layers + 1), int)
    for ipu in range(ipus):
      spare = cap - self._receive[ipu, starts].min()
      ends = cuts[
        (cuts > starts[0])
        & ((cuts == layers) == (ipu == ipus - 1))
        & (self._send[ipu, cuts - 1] <= spare)
        & (before[-1] - before[cuts] <= most_compute * (ipus - 1 - ipu))
      ]
      computes = np.full(len(ends), INF)
      # A few ends at a time have only a narrow band of starts.
      for first in range(0, len(ends), _ENDS_AT_ONCE):
        some = slice(first, first + _ENDS_AT_ONCE)
        near = (starts < ends[some][-1]) & (
          before[starts] >= before[ends[first]] - most_compute
        )
        if near.any():
          start_of[ipu, ends[some]], computes[some] = self._best_starts(
            ipu, starts[near], so_far[near], ends[some], cap
          )
      wanted = computes <= most_compute
      starts, so_far = ends[wanted], computes[wanted]
      if not wanted.any():
        return None

    partition = [layers]
    for row in start_of[::-1]:
      partition.insert(0, int(row[partition[0]]))
    transfer = max(
      self._receive[ipu, start] + self._send[ipu, end - 1]
      for ipu, (start, end) in enumerate(zip(partition, partition[1:]))
    )
    return _Solution(partition, int(so_far[0]), int(transfer))


def best_partition(
  profile: formats.ModelInfo, cluster: formats.IPUClusterInfo, limit: int
) -> list[int]:
  """Returns the K + 1 cuts of the best partition within `limit` bytes a stage.

  A tie goes to the least transfer, and then, from the last stage backwards, to
  the earliest cut that is best for the layers up to that stage's end.

  Raises:
    misfits.DoesNotFit: If there is none.
  """
  problem = _Problem(profile, cluster, limit)
  best_sum, best_cap = 2 * INF, INF
  # Each is a lower bound of the sum, then the lowest and the highest cap.
  intervals = [(0, problem.least_transfer, INF)]
  while intervals and intervals[0][:2] < (best_sum, best_cap):
    _, low, high = heapq.heappop(intervals)
    found = problem.solve(high, best_sum - low)
    if found is None:
      continue
    best_sum, best_cap = min(
      (best_sum, best_cap), (found.compute + found.transfer, found.transfer)
    )
    high = min(found.transfer - 1, best_sum - found.compute)
    middle = (low + high) // 2
    for start, end in ((low, middle), (middle + 1, high)):
      if low <= start <= end:
        heapq.heappush(intervals, (found.compute + start, start, end))

  found = problem.solve(best_cap, best_sum - best_cap)
  if found is None:
    raise misfits.explain(profile, len(cluster["connection"]), limit)
  return found.partition


def even_partition(profile: formats.ModelInfo, ipus: int) -> list[int]:
  """Returns the allowed cuts nearest to equal numbers of layers."""
  (allowed,) = np.nonzero(costs.allowed_cuts(profile))
  chosen = [0]
  for stage in range(1, ipus + 1):
    # Leave a cut for each of the later stages.
    options = allowed[chosen[-1] + 1 : len(allowed) - (ipus - stage)]
    nearest = np.abs(options * ipus - stage * allowed[-1]).argmin()
    chosen.append(chosen[-1] + 1 + int(nearest))
  return allowed[chosen].tolist()
