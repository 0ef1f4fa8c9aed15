"""Turns the contenders' times into ratios, Markdown tables and a plot."""

from __future__ import annotations

import io
import itertools
import statistics
from typing import Any, Dict, Iterator, Mapping, Sequence

import numpy as np
import tabulate
from matplotlib import figure, ticker

from benchmarks.speed import workloads

Entry = Dict[str, Any]

VERSION = 1
PEERS = {"keras": "Keras", "pytorch": "PyTorch"}
_MEANS = {
  "speedups": "Geometric mean",
  "plain_speedups": "The same, for the pure wheel",
}
_TITLES = {
  "main": "Forward and backward",
  "tenth": "A tenth of the size",
  "tenfold": "Ten times the size",
  "inference": "Inference",
  "encoder": "Encoder block",
  "fit": "An epoch of fit",
  "varying": "Varying shapes",
}


def entry(
  row: workloads.Row, figures: Mapping[str, Any], limits: Mapping[str, float]
) -> Entry:
  """Returns a row's entry in the report.

  A speed-up is a peer's time over ours in the same round. The entry has its
  lower quartile, median and upper quartile.
  """

  def median(name: str) -> float:
    return statistics.median(figures[name]["seconds"])

  def speedup(name: str, own: str = "ours") -> list[float] | None:
    if name not in figures or own not in figures:
      return None
    ratios = np.divide(figures[name]["seconds"], figures[own]["seconds"])
    return np.quantile(ratios, [0.25, 0.5, 0.75]).tolist()

  best_keras = min((name for name in figures if "keras" in name), key=median)
  floors = {
    "FLOP/s": row.workload.flops(row.training) / limits["flops_per_second"],
    "memory": row.workload.traffic(row.training) / limits["bytes_per_second"],
  }
  bound = max(floors, key=floors.__getitem__)
  return {
    "group": row.group,
    "name": row.name,
    "seconds": median("ours"),
    "best_keras": best_keras,
    "speedups": {"keras": speedup(best_keras), "pytorch": speedup("pytorch")},
    "plain_speedups": {
      "keras": speedup(best_keras, "plain"),
      "pytorch": speedup("pytorch", "plain"),
    },
    "memory_ratio": figures["ours"]["peak_mib"]
    / figures[best_keras]["peak_mib"],
    "limit": {"by": bound, "seconds": floors[bound]} if floors[bound] else None,
    "figures": figures,
  }


def _mean_cell(entries: Sequence[Entry], kind: str, peer: str) -> str:
  """Returns the mean speed-up over a peer, or nothing if it did no row."""
  speedups = [entry[kind][peer] for entry in entries]
  medians = [speedup[1] for speedup in speedups if speedup]
  return f"{statistics.geometric_mean(medians):.2f}" if medians else ""


def _groups(entries: Sequence[Entry]) -> Iterator[tuple[str, list[Entry]]]:
  for group, members in itertools.groupby(entries, lambda e: e["group"]):
    yield _TITLES[group], list(members)


def _speedup_cell(quartiles: Sequence[float] | None) -> str:
  if not quartiles:
    return ""
  low, median, high = quartiles
  return f"{median:.2f} ({low:.2f}-{high:.2f})"


def _cells(entry: Entry) -> list[str]:
  keras, pytorch = (_speedup_cell(entry["speedups"][peer]) for peer in PEERS)
  if entry["best_keras"] == "keras_xla":
    keras += " X"
  figures, limit = entry["figures"], entry["limit"]
  both = [figures[name] for name in ("ours", entry["best_keras"])]
  return [
    entry["name"],
    f"{1e3 * entry['seconds']:.1f}",
    keras,
    pytorch,
    " / ".join(f"{each['first_call']:.1f}" for each in both),
    f"{entry['memory_ratio']:.2f} ({both[0]['peak_mib']:.0f})",
    f"{limit['seconds'] / entry['seconds']:.0%} {limit['by']}" if limit else "",
  ]


def table(entries: Sequence[Entry]) -> str:
  """Returns Markdown tables. An X marks where Keras is better under XLA."""
  headers = [
    "ms",
    *PEERS.values(),
    "First, s",
    "Memory (MiB)",
    "Share of the hardware's peak",
  ]
  tables = []
  for title, members in _groups(entries):
    rows = list(map(_cells, members))
    for kind, label in _MEANS.items():
      means = [_mean_cell(members, kind, peer) for peer in PEERS]
      if any(means):
        rows.append([label, "", *means])
    tables.append(
      tabulate.tabulate(
        rows, [title, *headers], "github", disable_numparse=True
      )
    )
  return "\n\n".join(tables) + "\n"


def plot(entries: Sequence[Entry], machine: str) -> bytes:
  """Returns a PNG of the speed-ups, with a panel for each table."""
  groups = list(_groups(entries))
  heights = [len(members) + 1 for _, members in groups]
  canvas = figure.Figure((7, 1.2 + 0.25 * sum(heights)), layout="constrained")
  panels = canvas.subplots(
    len(groups), sharex=True, squeeze=False, height_ratios=heights
  )[:, 0]
  for panel, (title, members) in zip(panels, groups):
    for (peer, label), shift, marker in zip(PEERS.items(), (-0.15, 0.15), "os"):
      low, middle, high = np.transpose(
        [entry["speedups"][peer] or [np.nan] * 3 for entry in members]
      )
      places = np.arange(len(members)) + shift
      spread = [middle - low, high - middle]
      panel.errorbar(middle, places, xerr=spread, fmt=marker, ms=4, label=label)
    panel.axvline(1, color="black", linewidth=0.8)
    panel.grid(axis="x", alpha=0.3)
    panel.set_yticks(range(len(members)), [entry["name"] for entry in members])
    panel.set_ylim(len(members) - 0.5, -0.5)
    panel.set_title(title, loc="left", fontsize=10)
  panels[-1].set_xscale("log", base=2)
  panels[-1].xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
  panels[-1].set_xlabel("The peer's time over ours: right of 1, ours is faster")
  panels[0].legend()
  canvas.suptitle(f"On a CPU: {machine}", fontsize=11)
  picture = io.BytesIO()
  canvas.savefig(picture, format="png", dpi=100)
  return picture.getvalue()
