"""Computes what a stage costs, in cycles and in memory.

The profile has L calls of layers, and the cluster K IPUs. Cut `c` lies before
layer `c`. The arguments must have been through `checks`.
"""

from __future__ import annotations

import functools
from typing import Any, Sequence

import numpy as np

from ipu_tensorflow_addons.planning import checks, formats

# The cost of what is impossible. Sums of a few of them still fit in an int64.
INF = 10**16


def empty_range() -> formats.RangeInfo:
  """Returns a stage of no layers, which has no `inputs` or `outputs` yet."""
  memory: Any = {
    "shared": {},
    "exclusive": {},
    "curActivation": 0,
    "maxTemporary": 0,
    "totalMemory": 0,
  }
  return {"cycle": {"forward": 0, "backward": 0, "total": 0}, "memory": memory}


def append(
  range_info: formats.RangeInfo, layer_info: formats.LayerInfo
) -> formats.RangeInfo:
  """Adds a layer to the end of a stage, which it changes and returns."""
  range_info["cycle"]["forward"] += layer_info["cycle"]["forward"]
  range_info["cycle"]["backward"] += layer_info["cycle"]["backward"]
  stage, layer = range_info["memory"], layer_info["memory"]
  stage.setdefault("inputs", layer["inputs"])
  stage["outputs"] = layer["outputs"]
  for name, size in layer["shared"].items():
    if name not in stage["shared"]:
      stage["shared"][name] = size
      stage["totalMemory"] += size
  for name, size in layer["exclusive"].items():
    stage["exclusive"][name] = stage["exclusive"].get(name, 0) + size
    stage["totalMemory"] += size
  live = layer["maxTemporary"] + layer["curCarryOver"] + stage["curActivation"]
  growth = max(0, live - stage["maxTemporary"])
  stage["maxTemporary"] += growth
  stage["totalMemory"] += growth
  stage["curActivation"] += layer["curActivation"]
  return range_info


def aggregate(layers: Sequence[formats.LayerInfo]) -> formats.RangeInfo:
  """Returns the cycles and the memory of a stage that has these layers."""
  return functools.reduce(append, layers, empty_range())


def memory_limit(cluster: formats.IPUClusterInfo, proportion: float) -> int:
  """Returns the bytes that a stage may use."""
  return int(cluster["memory"] * proportion * 2**20)


def _column(profile: formats.ModelInfo, part: str, key: str) -> np.ndarray:
  """Returns `[L]`: one figure of each layer."""
  layers: Any = profile["layerInfo"]
  return np.array([layer[part][key] for layer in layers], np.int64)


def _sums_before(values: np.ndarray) -> np.ndarray:
  """Returns `[L + 1]`: the sum of the values before each cut."""
  return np.concatenate([[0], np.cumsum(values)]).astype(np.int64)


def cycles_before(profile: formats.ModelInfo) -> np.ndarray:
  """Returns `[L + 1]`: the cycles of all the layers before each cut."""
  return _sums_before(_column(profile, "cycle", "forward"))


def transfers(
  profile: formats.ModelInfo, cluster: formats.IPUClusterInfo
) -> tuple[np.ndarray, np.ndarray]:
  """Returns `receive` and `send`, each `[K, L]`.

  Layers a to b on IPU k take `receive[k, a] + send[k, b]` cycles to transfer.
  Every stage waits for both of the host's transfers, which `receive` includes.
  """

  def cycles(direction: str, sizes: np.ndarray) -> np.ndarray:
    rows = []
    links: Any = cluster["connection"]
    for index, link in enumerate(links):
      per_cycle = link[f"{direction}GBps"] * 2**30 / cluster["clock"]
      if sizes.max() >= per_cycle * (INF // 8):
        raise checks.FormatError(
          f"`cluster.connection[{index}].{direction}GBps` is too small: a "
          f"transfer would take over {INF // 8:,} cycles. Give it in GB per "
          "second."
        )
      rows.append(link[f"{direction}IdleCycle"] + sizes / per_cycle)
    return np.array(rows).astype(np.int64)

  receive = cycles("recv", _column(profile, "memory", "inputs"))
  send = cycles("send", _column(profile, "memory", "outputs"))
  host = receive[0, 0] + send[-1, -1]
  receive[0], send[-1] = 0, 0
  return receive + host, send


def allowed_cuts(profile: formats.ModelInfo) -> np.ndarray:
  """Returns `[L + 1]`: whether a cut keeps all variables and masks whole."""
  calls: dict[str, list[int]] = {}
  for index, name in enumerate(profile["layerName"]):
    calls.setdefault(name, []).append(index)
  allowed = np.ones(len(profile["layerName"]) + 1, bool)
  for group in [
    *calls.values(),
    *profile.get("tiedLayers", []),
    *profile.get("maskedLayers", []),
  ]:
    allowed[min(group) + 1 : max(group) + 1] = False
  return allowed


def furthest_ends(profile: formats.ModelInfo, limit: float) -> np.ndarray:
  """Returns `[L]`: the last cut that a stage from each layer has memory for."""
  memories = [layer["memory"] for layer in profile["layerInfo"]]
  activations = _sums_before(_column(profile, "memory", "curActivation"))[:-1]
  live = (
    _column(profile, "memory", "maxTemporary")
    + _column(profile, "memory", "curCarryOver")
    + activations
  )
  # What each layer adds to a stage that begins at `start`.
  added = np.array([sum(m["exclusive"].values()) for m in memories], np.int64)
  first_user: dict[str, int] = {}
  ends = np.empty(len(memories), np.int64)
  for start in reversed(range(len(memories))):
    for name, size in memories[start]["shared"].items():
      if name in first_user:
        added[first_user[name]] -= memories[first_user[name]]["shared"][name]
      first_user[name] = start
      added[start] += size
    temporary = np.maximum.accumulate(live[start:]) - activations[start]
    totals = np.cumsum(added[start:]) + temporary
    ends[start] = start + np.count_nonzero(totals <= limit)
  return ends


def stage_cycles(profile: formats.ModelInfo, limit: float) -> np.ndarray:
  """Returns `[L, L]`: the cycles of layers a to b, or INF if not a stage."""
  allowed, ends = allowed_cuts(profile), furthest_ends(profile, limit)
  fits = np.arange(len(ends)) < ends[:, None]
  possible = np.triu(fits & allowed[:-1, None] & allowed[1:])
  before = cycles_before(profile)
  return np.where(possible, before[1:] - before[:-1, None], INF)


def stages(
  profile: formats.ModelInfo,
  cluster: formats.IPUClusterInfo,
  partition: Sequence[int],
) -> list[formats.RangeInfo]:
  """Returns each stage's aggregate, with its transfers in `cycle.total`."""
  receive, send = transfers(profile, cluster)
  result = []
  for ipu, (start, end) in enumerate(zip(partition, partition[1:])):
    stage = aggregate(profile["layerInfo"][start:end])
    transfer = int(receive[ipu, start] + send[ipu, end - 1])
    stage["cycle"]["total"] = stage["cycle"]["forward"] + transfer
    result.append(stage)
  return result
