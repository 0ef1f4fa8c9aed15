"""Makes, combines and compares the profiles of layers and stages."""

from __future__ import annotations

import collections
import copy
from typing import Sequence

from ipu_tensorflow_addons.planning import checks, costs, formats


def get_empty_layer_info() -> formats.LayerInfo:
  """Returns the profile of a layer that costs nothing."""
  return {
    "cycle": {"forward": 0, "backward": 0, "total": 0},
    "memory": {
      "shared": {},
      "exclusive": {},
      "inputs": 0,
      "outputs": 0,
      "curActivation": 0,
      "maxTemporary": 0,
      "curCarryOver": 0,
    },
  }


def get_empty_range_info() -> formats.RangeInfo:
  """Returns a stage of no layers, which has no `inputs` or `outputs` yet."""
  return costs.empty_range()


def copy_layer_info(info: formats.LayerInfo) -> formats.LayerInfo:
  """Returns a deep copy."""
  return copy.deepcopy(info)


def aggregate_info_inplace(
  range_info: formats.RangeInfo, layer_info: formats.LayerInfo
) -> formats.RangeInfo:
  """Adds a layer to the end of a stage, which it changes and returns."""
  return costs.append(range_info, layer_info)


def transfer_cycle(
  cluster_info: formats.IPUClusterInfo,
  ipu_id: int,
  model_profile: formats.ModelInfo,
  range_start: int,
  range_end: int,
) -> int:
  """Returns a stage's cycles of transfer. `range_end` is its last layer."""
  receive, send = costs.transfers(
    checks.profile(model_profile), checks.cluster(cluster_info)
  )
  ipus, layers = receive.shape
  if not (0 <= ipu_id < ipus and 0 <= range_start <= range_end < layers):
    raise ValueError(
      f"Layers {range_start} to {range_end} on IPU {ipu_id} are not a range of "
      f"the {layers} layers on one of the {ipus} IPUs. Both count from 0."
    )
  return int(receive[ipu_id, range_start] + send[ipu_id, range_end])


def _figures(stage: formats.RangeInfo) -> dict[tuple[str, str], float]:
  cycles, memory = stage["cycle"], stage["memory"]
  sizes = collections.Counter(
    total=memory["totalMemory"], notAlwaysAlive=memory["maxTemporary"]
  )
  for name, size in [*memory["shared"].items(), *memory["exclusive"].items()]:
    sizes[name.partition("_")[0]] += size
  return {
    **{(k, "k cycles"): n / 1000 for k, n in cycles.items()},  # type: ignore[operator]
    **{(name, "MiB"): size / 2**20 for name, size in sizes.items()},
  }


def compare_pipelined_model_profile(
  estimated_profile: Sequence[formats.RangeInfo],
  actual_profile: Sequence[formats.RangeInfo],
) -> None:
  """Prints each IPU's actual figures that are not 0, beside the estimates."""
  if len(estimated_profile) != len(actual_profile):
    raise ValueError(
      f"The estimate has {len(estimated_profile)} stages, but the actual "
      f"profile has {len(actual_profile)}."
    )
  for ipu, stages in enumerate(zip(estimated_profile, actual_profile)):
    estimates, actuals = map(_figures, stages)
    source = stages[1].get("source")
    title = f"IPU {ipu} (actual is {source})" if source else f"IPU {ipu}"
    print(
      f"{title:<34}{'Actual':>12}{'Estimate':>12}{'Difference':>12}{'%':>9}"
    )
    for (name, unit), actual in actuals.items():
      if actual:
        estimate = estimates.get((name, unit), 0)
        difference = estimate - actual
        print(
          f"  {name + ', ' + unit:<32}{actual:12.2f}{estimate:12.2f}"
          f"{difference:+12.2f}{difference / actual:+9.1%}"
        )
