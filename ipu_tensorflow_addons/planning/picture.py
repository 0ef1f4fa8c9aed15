"""Draws a plan: where the cuts fall, and what each stage costs."""

from __future__ import annotations

import io
from typing import Any

import matplotlib
import numpy as np
from matplotlib import figure, ticker

from ipu_tensorflow_addons.planning import formats, report

# Layers' names are text, whatever dollar signs they have.
_STYLE: Any = {
  "text.parse_math": False,
  "text.usetex": False,
  "axes.spines.top": False,
  "axes.spines.right": False,
  "axes.titlelocation": "left",
  "axes.titlesize": 10,
  "font.size": 9,
}
_MOST_NAMED_STAGES = 8
_NAME_LENGTH = 24


def _colour(ipu: int) -> str:
  return f"C{ipu % 10}"


def _along_layers(axes: Any, values: list[float], cuts: list[int]) -> None:
  for ipu, (start, end) in enumerate(zip(cuts, cuts[1:])):
    edges = np.arange(start, end + 1)
    axes.stairs(values[start:end], edges, fill=True, color=_colour(ipu))
    axes.axvspan(start, end, color=_colour(ipu), alpha=0.08, linewidth=0)
  for cut in cuts[1:-1]:
    axes.axvline(cut, color="black", linewidth=0.8)
  axes.set_xlim(0, cuts[-1])


def _name_cuts(axes: Any, plan: dict[str, Any]) -> None:
  axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
  axes.set_xlabel("Layer calls, in order")
  if len(plan["stages"]) <= _MOST_NAMED_STAGES:
    for cut, stage in zip(plan["partition"], plan["stages"]):
      axes.annotate(
        stage["layers"][0][-_NAME_LENGTH:],
        (cut, 1),
        (3, -2),
        xycoords=("data", "axes fraction"),
        textcoords="offset points",
        rotation=90,
        ha="left",
        va="top",
        fontsize=7,
      )


def _stage_cycles(axes: Any, assessed: dict[str, Any], title: str) -> None:
  for ipu, stage in enumerate(assessed["stages"]):
    axes.bar(ipu, stage["compute"], color=_colour(ipu))
    axes.bar(ipu, stage["transfer"], bottom=stage["compute"], color="0.75")
  axes.axhline(assessed["cycles"], color="black", linestyle="--", linewidth=1)
  axes.set_title(f"{title}: {assessed['cycles']:,} cycles a batch")
  axes.yaxis.set_major_formatter(ticker.EngFormatter())


def _stage_memory(axes: Any, plan: dict[str, Any]) -> None:
  for ipu, stage in enumerate(plan["stages"]):
    axes.bar(ipu, stage["memory"] / 2**20, color=_colour(ipu))
  limit = plan["memoryLimit"] / 2**20
  axes.axhline(limit, color="black", linestyle="--", linewidth=1)
  axes.set_title(f"MiB used, of {limit:,.0f}")


def draw(
  plan: dict[str, Any], profile: formats.ModelInfo, title: str, kind: str
) -> bytes:
  """Returns the content of a file. `kind` is one of matplotlib's formats."""
  layers, cuts = profile["layerInfo"], plan["partition"]
  with matplotlib.rc_context(_STYLE):
    page = figure.Figure((10, 7.5), layout="constrained")
    page.suptitle(f"{title}\n{report.source(plan)}\n{report.comparison(plan)}")
    axes: Any = page.subplot_mosaic(
      [["compute"] * 3, ["sent"] * 3, ["best", "even", "memory"]]
    )
    cycles: list[float] = [layer["cycle"]["forward"] for layer in layers]
    _along_layers(axes["compute"], cycles, cuts)
    axes["compute"].set_title("Cycles of each layer")
    axes["compute"].set_xticks([])
    axes["compute"].yaxis.set_major_formatter(ticker.EngFormatter())

    sent = [layer["memory"]["outputs"] / 2**20 for layer in layers]
    _along_layers(axes["sent"], sent, cuts)
    axes["sent"].set_title("MiB that a cut after each layer would send")
    _name_cuts(axes["sent"], plan)

    axes["even"].sharey(axes["best"])
    _stage_cycles(axes["best"], plan, "This plan")
    _stage_cycles(axes["even"], plan["even"], "Even split")
    axes["best"].set_ylabel("Compute, and transfer in grey")
    _stage_memory(axes["memory"], plan)
    for name in ("best", "even", "memory"):
      axes[name].set_xlabel("IPU")
      axes[name].xaxis.set_major_locator(
        ticker.MaxNLocator(integer=True, min_n_ticks=1)
      )
    content = io.BytesIO()
    page.savefig(content, format=kind, dpi=110)
  return content.getvalue()
