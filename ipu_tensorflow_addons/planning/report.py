"""Describes the best partition, beside an even split."""

from __future__ import annotations

import re
from typing import Any, Dict, Iterator, Sequence

import numpy as np

from ipu_tensorflow_addons.planning import costs, formats, search

VERSION = 1
UNKNOWN = "unknown"

# What `ipu-addons plan --json` prints. docs/planner.md describes its fields.
Plan = Dict[str, Any]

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
) -> Plan:
  """Returns the part of a plan that describes one partition."""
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
    part: int(np.argmax([stage[part] for stage in stages]))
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
) -> Plan:
  """Searches for the best partition, and returns it as a plan."""
  limit = costs.memory_limit(cluster, proportion)
  cuts = search.best_partition(profile, cluster, limit)
  even_cuts = search.even_partition(profile, len(cuts) - 1)
  best = _assess(profile, cluster, limit, cuts)
  even = _assess(profile, cluster, limit, even_cuts)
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


def source(plan: Plan) -> str:
  """Returns a sentence that says where a plan's figures come from."""
  return _SOURCES[plan["profileSource"]]


def comparison(plan: Plan) -> str:
  """Returns a sentence that compares a plan with an even split."""
  even = plan["even"]
  if not even["fits"]:
    largest = max(stage["memory"] for stage in even["stages"]) / 2**20
    return f"An even split does not fit: it has a stage of {largest:,.1f} MiB."
  return (
    f"Gain over an even split, of {even['cycles']:,} cycles: "
    f"{plan['gain']:.2f} times the throughput."
  )


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
  """Yields a table's lines, with each column but the last aligned right."""
  widths = [max(map(len, column)) for column in zip(*rows)]
  for *numbers, last in rows:
    yield "  ".join([*map(str.rjust, numbers, widths), last])


def lines(plan: Plan) -> Iterator[str]:
  """Yields the lines that `ipu-addons plan` prints."""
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
        names[0] if len(names) == 1 else f"{names[0]}, {names[-1]}",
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
  bottleneck = plan["bottleneck"]
  yield (
    f"Bottleneck: IPU {bottleneck['compute']}'s compute plus IPU "
    f"{bottleneck['transfer']}'s transfer, {plan['cycles']:,} cycles a batch."
  )
  yield comparison(plan)
  yield f"Partition: {plan['partition']}"
