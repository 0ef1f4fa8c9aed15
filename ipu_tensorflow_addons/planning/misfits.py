"""Says why a model has no partition, and what would give it one."""

from __future__ import annotations

import numpy as np

from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons.planning import costs, formats


class DoesNotFit(ValueError):
  """No partition has one stage for each IPU, within its memory.

  Attributes:
    fewest_ipus: The fewest that hold the model, or None if no number does.
  """

  def __init__(self, message: str, fewest_ipus: int | None = None) -> None:
    super().__init__(message)
    self.fewest_ipus = fewest_ipus


def _excess(
  profile: formats.ModelInfo, start: int, end: int, limit: int
) -> str:
  """Returns a clause that says how much memory a range of layers needs."""
  first, last = profile["layerName"][start], profile["layerName"][end - 1]
  subject = (
    f"layer {start} ({first}) needs"
    if end == start + 1
    else f"layers {start} to {end - 1} ({first} to {last}) need"
  )
  memory = costs.aggregate(profile["layerInfo"][start:end])["memory"]
  return (
    f"{subject} {_size(memory['totalMemory'])}, and the limit is {_size(limit)}"
  )


def _size(size: int) -> str:
  return f"{size / 2**20:,.1f} MiB" if size >= 2**20 else f"{size:,} bytes"


def _mask_reason(profile: formats.ModelInfo, start: int, end: int) -> str:
  """Returns sentences on the first mask that joins some of these layers."""
  spans = sorted(
    (min(group), max(group))
    for group in profile.get("maskedLayers", [])
    if start <= min(group) < max(group) < end
  )
  if not spans:
    return ""
  first, last = spans[0]
  for source, target in spans:
    last = max(last, target) if source <= last else last
  names = profile["layerName"]
  return (
    f" A Keras mask does not cross a pipeline stage, and one keeps layers "
    f"{first} to {last} ({names[first]} to {names[last]}) together. To cut "
    "there, do without mask_zero and Masking: pass the mask as a tensor, with "
    "`mask=`, and give the loss a `sample_weight`."
  )


def explain(profile: formats.ModelInfo, ipus: int, limit: int) -> DoesNotFit:
  """Returns the error for a model that no partition fits on this many IPUs."""
  (cuts,) = np.nonzero(costs.allowed_cuts(profile))
  ends = costs.furthest_ends(profile, limit)
  # For each number of IPUs, the index of the furthest cut that they can reach.
  reached = [0]
  while reached[-1] < len(cuts) - 1:
    last = reached[-1]
    furthest = ends[cuts[: last + 1]].max()
    reached.append(int(np.searchsorted(cuts, furthest, "right")) - 1)
    if reached[-1] == last:
      start, end = cuts[last : last + 2]
      tie = ""
      if end > start + 1:
        tie = _mask_reason(profile, start, end) or (
          " A reused layer or a shared variable keeps them together."
        )
      return DoesNotFit(
        f"No number of IPUs would do: {_excess(profile, start, end, limit)}."
        f"{tie} Use a smaller batch, a narrower dtype or smaller layers."
      )

  advice = ""
  fewest, most = len(reached) - 1, len(cuts) - 1
  if ipus < fewest:
    rest = _excess(profile, cuts[reached[ipus - 1]], cuts[-1], limit)
    cause = f"With any earlier ones full, {rest}"
  elif ipus > most:
    cause = (
      f"Each needs a stage, and its {cuts[-1]} layer calls make at most {most}"
    )
    advice = _mask_reason(profile, 0, cuts[-1])
  else:  # Only if a `shared` name has several sizes.
    cause = f"Each cut into that many has a stage above {_size(limit)}"
  return DoesNotFit(
    f"The model does not fit {command.plural(ipus, 'IPU')}. {cause}."
    f"{advice} The fewest IPUs that would do is {fewest}.",
    fewest,
  )
