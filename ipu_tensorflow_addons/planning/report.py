"""Describes the best partition, beside an even split."""

from __future__ import annotations

import re
from typing import Any, Iterator, Sequence

from ipu_tensorflow_addons.planning import costs, formats, search

VERSION = 1
UNKNOWN = "unknown"

_MAKES_A_MASK = re.compile(r'mask_zero\W+true|"Masking"', re.IGNORECASE)

_SOURCES = {
  formats.ESTIMATED: "Estimated, not measured: nothing ran on an IPU.",
  formats.MEASURED: "Estimated from a profile whose layers were measured.",
  UNKNOWN: "Estimated from a profile that does not say if it was measured.",
}


def _assess(
  profile: formats.ModelInfo,
  cluster: formats.IPUClusterInfo,
  limit: int,
  partition: list[int],
) -> dict[str, Any]:
  stages: list[dict[str, Any]] = [
    {
      "layers": profile["layerName"][start:end],
      "compute": stage["cycle"]["forward"],
      "transfer": stage["cycle"]["total"] - stage["cycle"]["forward"],
      "memory": stage["memory"]["totalMemory"],
    }
    for start, end, stage in zip(
      partition, partition[1:], costs.stages(profile, cluster, partition)
    )
  ]
  bottleneck = {
    part: max(range(len(stages)), key=[s[part] for s in stages].__getitem__)
    for part in ("compute", "transfer")
  }
  return {
    "partition": partition,
    "stages": stages,
    "bottleneck": bottleneck,
    "cycles": sum(stages[ipu][part] for part, ipu in bottleneck.items()),
    "fits": all(stage["memory"] <= limit for stage in stages),
  }


def _mask_notes(profile: formats.ModelInfo) -> list[str]:
  """Names a layer that makes a mask, if the profile has not followed masks."""
  if "maskedLayers" in profile:
    return []
  for name, kind in zip(profile["layerName"], profile.get("layerType", [])):
    if _MAKES_A_MASK.search(kind):
      return [
        f"{name} makes a Keras mask, but the profile does not say which layers "
        "need it. A cut that loses it will be refused: profile the model again."
      ]
  return []


def plan(
  profile: formats.ModelInfo,
  cluster: formats.IPUClusterInfo,
  proportion: float,
) -> dict[str, Any]:
  """Returns what `ipu-addons plan --json` prints."""
  limit = costs.memory_limit(cluster, proportion)
  cuts = search.best_partition(profile, cluster, limit)
  even_cuts = search.even_partition(profile, len(cuts) - 1)
  best, even = (_assess(profile, cluster, limit, c) for c in (cuts, even_cuts))
  return {
    "version": VERSION,
    "source": formats.ESTIMATED,
    "profileSource": profile.get("source", UNKNOWN),
    "notes": [*profile.get("notes", []), *_mask_notes(profile)],
    "batchSize": profile.get("batchSize"),
    "cluster": cluster,
    "memoryLimit": limit,
    **best,
    "even": even,
    "gain": even["cycles"] / best["cycles"] if best["cycles"] else 1.0,
  }


def source(plan: dict[str, Any]) -> str:
  return _SOURCES[plan["profileSource"]]


def comparison(plan: dict[str, Any]) -> str:
  even = plan["even"]
  if not even["fits"]:
    largest = max(stage["memory"] for stage in even["stages"]) / 2**20
    return f"An even split does not fit: it has a stage of {largest:,.1f} MiB."
  return (
    f"Gain over an even split, of {even['cycles']:,} cycles: "
    f"{plan['gain']:.2f} times the throughput."
  )


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
  """Aligns each column but the last to the right."""
  widths = [max(map(len, column)) for column in zip(*rows)]
  for *numbers, last in rows:
    yield "  ".join([*map(str.rjust, numbers, widths), last])


def lines(plan: dict[str, Any]) -> Iterator[str]:
  stages, limit = plan["stages"], plan["memoryLimit"]
  rows = [["IPU", "Layers", "Compute", "Transfer", "MiB", "Full", "From, to"]]
  for ipu, stage in enumerate(stages):
    names = stage["layers"]
    rows.append(
      [
        str(ipu),
        str(len(names)),
        f"{stage['compute']:,}",
        f"{stage['transfer']:,}",
        f"{stage['memory'] / 2**20:,.1f}",
        f"{stage['memory'] / max(limit, 1):.0%}",
        ", ".join(names[:1] + names[1:][-1:]),
      ]
    )
  yield source(plan)
  yield from (f"Note: {note}" for note in plan["notes"])
  yield ""
  yield from _table(rows)
  yield ""
  yield (
    f"Compute and transfer are in cycles. A stage may use {limit / 2**20:,.1f} "
    f"of {plan['cluster']['memory']:,.1f} MiB."
  )
  yield (
    "Bottleneck: IPU {compute}'s compute plus IPU {transfer}'s transfer, "
    "{0:,} cycles a batch."
  ).format(plan["cycles"], **plan["bottleneck"])
  yield comparison(plan)
  yield f"Partition: {plan['partition']}"
