"""Times the partitioner, beside the same search over every cap on transfer."""

from __future__ import annotations

import functools
import resource
import time
from typing import Any, Callable

import numpy as np

from ipu_tensorflow_addons._typing import Config
from ipu_tensorflow_addons.planning import checks, costs, formats, ipus, search

_MIB = 2**20


def _profile(kind: str, layers: int) -> Config:
  """Returns a made-up profile, of a kind that is hard or easy to search."""
  random = np.random.RandomState(0)
  noise, ramp = random.uniform(size=(2, layers)), np.linspace(1, 0, layers)
  cycles, sizes = {
    "random": (1e5 * noise[0], 8 * _MIB * noise[1]),
    "equal layers": (np.full(layers, 5e4), np.full(layers, _MIB)),
    "transfer-bound": (1e2 * noise[0], 64 * _MIB * noise[1]),
    # A later cut sends less, by about the compute that it costs.
    "close trade-offs": (3e3 + noise[0], 121.9e3 * layers * ramp),
  }[kind]
  return {
    "layerName": list(map(str, range(layers))),
    "layerInfo": [
      {
        "cycle": {"forward": int(cycles[n])},
        "memory": {
          "shared": {f"vertexCode_{n % 20}": 10_000},
          "exclusive": {"parameter": 500 * _MIB // layers},
          "inputs": int(sizes[n - 1]) if n else 1000,
          "outputs": int(sizes[n]),
          "maxTemporary": 1000,
          "curCarryOver": 0,
        },
      }
      for n in range(layers)
    ],
  }


def _ours(
  profile: Config, cluster: formats.IPUClusterInfo, limit: int
) -> list[int]:
  return search.best_partition(checks.profile(profile), cluster, limit)


def _every_cap(
  profile: Config, cluster: formats.IPUClusterInfo, limit: int
) -> int:
  """Returns the least cost, by the method of Graphcore's package."""
  checked = checks.profile(profile)
  compute = costs.stage_cycles(checked, limit)
  receive, send = costs.transfers(checked, cluster)
  transfers = receive[:, :, None] + send[:, None]
  sums = []
  for cap in np.unique(transfers[:, compute < costs.INF]):
    best = np.array([0] + [costs.INF] * len(compute))
    for transfer in transfers:
      allowed = np.where(transfer <= cap, compute, costs.INF)
      best = np.append(costs.INF, np.maximum(best[:-1, None], allowed).min(0))
    sums.append(best[-1] + cap)
  return min(sums)


def _timed(function: Callable[[], Any]) -> tuple[Any, float]:
  start = time.perf_counter()
  return function(), time.perf_counter() - start


def main() -> None:
  print("Layers IPUs Profile          Seconds Peak MiB Every cap / ours")
  for layers, count in ((100, 4), (1000, 16), (checks.MAX_LAYERS, 16)):
    for kind in (
      "random",
      "equal layers",
      "transfer-bound",
      "close trade-offs",
    ):
      profile, cluster = _profile(kind, layers), ipus.cluster("bow", count)
      problem = (profile, cluster, costs.memory_limit(cluster, 0.85))
      cuts, seconds = _timed(functools.partial(_ours, *problem))
      peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
      ratio = "too slow to run"
      if layers <= 100:
        least, peer = _timed(functools.partial(_every_cap, *problem))
        stages = costs.stages(checks.profile(profile), cluster, cuts)
        cycles = [stage["cycle"] for stage in stages]
        assert least == max(c["forward"] for c in cycles) + max(
          c["total"] - c["forward"] for c in cycles
        )
        ratio = f"{peer / seconds:.1f}"
      print(
        f"{layers:6} {count:4} {kind:16} {seconds:7.3f} {peak:8.0f} {ratio}",
        flush=True,
      )


if __name__ == "__main__":
  main()
