"""Draws a plan: where the cuts fall, and what each stage costs."""

from __future__ import annotations

import io
from typing import Any

import matplotlib
import numpy as np
from matplotlib import figure, ticker
from matplotlib.axes import Axes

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


def _plot_layers(axes: Axes, values: list[float], cuts: list[int]) -> None:
  """Plots a value for each layer, in the colour of its IPU."""
  for ipu, (start, end) in enumerate(zip(cuts, cuts[1:])):
    edges = np.arange(start, end + 1)
    axes.stairs(values[start:end], edges, fill=True, color=_colour(ipu))
    axes.axvspan(start, end, color=_colour(ipu), alpha=0.08, linewidth=0)
  for cut in cuts[1:-1]:
    axes.axvline(cut, color="black", linewidth=0.8)
  axes.set_xlim(0, cuts[-1])


def _label_cuts(axes: Axes, plan: report.Plan) -> None:
  """Writes the name of each stage's first layer beside its cut."""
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


def _plot_stage_cycles(axes: Axes, split: report.Plan, title: str) -> None:
  """Plots each stage's compute and transfer, under the cycles of a batch."""
  for ipu, stage in enumerate(split["stages"]):
    axes.bar(ipu, stage["compute"], color=_colour(ipu))
    axes.bar(ipu, stage["transfer"], bottom=stage["compute"], color="0.75")
  axes.axhline(split["cycles"], color="black", linestyle="--", linewidth=1)
  axes.set_title(f"{title}: {split['cycles']:,} cycles a batch")
  axes.yaxis.set_major_formatter(ticker.EngFormatter())


def _plot_stage_memory(axes: Axes, plan: report.Plan) -> None:
  """Plots each stage's memory, under the limit."""
  for ipu, stage in enumerate(plan["stages"]):
    axes.bar(ipu, stage["memory"] / 2**20, color=_colour(ipu))
  limit = plan["memoryLimit"] / 2**20
  axes.axhline(limit, color="black", linestyle="--", linewidth=1)
  axes.set_title(f"MiB used, of {limit:,.0f}")


def draw(
  plan: report.Plan, profile: formats.ModelInfo, title: str, kind: str
) -> bytes:
  """Returns a picture of a plan, in `kind`, one of matplotlib's formats."""
  layers, cuts = profile["layerInfo"], plan["partition"]
  with matplotlib.rc_context(_STYLE):
    page = figure.Figure((10, 7.5), layout="constrained")
    page.suptitle(f"{title}\n{report.source(plan)}\n{report.comparison(plan)}")
    axes: Any = page.subplot_mosaic(
      [["compute"] * 3, ["sent"] * 3, ["best", "even", "memory"]]
    )
    cycles: list[float] = [layer["cycle"]["forward"] for layer in layers]
    _plot_layers(axes["compute"], cycles, cuts)
    axes["compute"].set_title("Cycles of each layer")
    axes["compute"].set_xticks([])
    axes["compute"].yaxis.set_major_formatter(ticker.EngFormatter())

    sent = [layer["memory"]["outputs"] / 2**20 for layer in layers]
    _plot_layers(axes["sent"], sent, cuts)
    axes["sent"].set_title("MiB that a cut after each layer would send")
    _label_cuts(axes["sent"], plan)

    axes["even"].sharey(axes["best"])
    _plot_stage_cycles(axes["best"], plan, "This plan")
    _plot_stage_cycles(axes["even"], plan["even"], "Even split")
    axes["best"].set_ylabel("Compute, and transfer in grey")
    _plot_stage_memory(axes["memory"], plan)
    for name in ("best", "even", "memory"):
      axes[name].set_xlabel("IPU")
      axes[name].xaxis.set_major_locator(
        ticker.MaxNLocator(integer=True, min_n_ticks=1)
      )
    content = io.BytesIO()
    page.savefig(content, format=kind, dpi=110)
  return content.getvalue()
