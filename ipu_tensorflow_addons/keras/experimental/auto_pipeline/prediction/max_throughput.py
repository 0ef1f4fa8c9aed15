"""Searches for the settings with the best estimated throughput."""

from __future__ import annotations

import itertools
import warnings
from typing import Any, Callable, Mapping, NamedTuple, Sequence

from ipu_tensorflow_addons._typing import Model
from ipu_tensorflow_addons.keras.experimental.auto_pipeline.prediction import (
  partition,
  partition_evaluate,
)
from ipu_tensorflow_addons.planning import checks, costs, formats

INF = costs.INF


class _Trial(NamedTuple):
  cost: int
  settings: dict[str, Any]
  partition: list[int]


def get_pipeline_cost(
  pipeline_profile: Sequence[formats.RangeInfo], batch_size: int
) -> int:
  """Returns the IPU-cycles that a sample takes."""
  slowest = max(stage["cycle"]["total"] for stage in pipeline_profile)
  return int(slowest * len(pipeline_profile) / checks.batch_size(batch_size))


def _run_trial(
  settings: dict[str, Any],
  arguments: Mapping[str, Any] | None,
  create_model: Callable[[], Model],
) -> list[_Trial]:
  """Plans for one choice of settings. Returns the trial, or [] if it fails."""
  if arguments is None:
    print(f"{settings}: unworkable, by create_args.")
    return []
  checks.require_keys(
    arguments, "create_args(...)", "batchSize", "autoPipeConfig", "clusterInfo"
  )
  config, cluster = arguments["autoPipeConfig"], arguments["clusterInfo"]
  try:
    profile = partition.create_model_profile(
      create_model,
      arguments["batchSize"],
      config,
      input_shapes=arguments.get("inputShapes"),
    )
    if profile["batchSize"] != arguments["batchSize"]:
      raise ValueError(f"The model's batch size is {profile['batchSize']}.")
    cuts = partition.get_auto_pipeline_partition_by_cycle_and_transfer(
      profile, cluster, config
    )
  except checks.FormatError:
    raise
  except ValueError as error:
    print(f"{settings}: unworkable. {error}")
    return []
  stages = partition_evaluate.estimate_pipelined_model_profile(
    profile, cluster, cuts
  )
  cost = get_pipeline_cost(stages, profile["batchSize"])
  print(f"{settings}: an estimated {cost:,} IPU-cycles a sample, with {cuts}.")
  return [_Trial(cost, settings, cuts)]


def _bisect(
  lists: Sequence[tuple[str, Sequence[Any]]],
  settings: dict[str, Any],
  attempt: Callable[[dict[str, Any]], list[_Trial]],
) -> list[_Trial]:
  """Seeks each list's last workable value. Returns the trials that worked."""
  if not lists:
    return attempt(settings)
  (name, values), *inner = lists
  trials, low, high = [], 0, len(values)
  while low < high:
    middle = (low + high) // 2
    worked = _bisect(inner, {**settings, name: values[middle]}, attempt)
    trials += worked
    low, high = (middle + 1, high) if worked else (low, middle)
  return trials


def search_for_max_throughput(
  binary_search_configs: Mapping[str, Sequence[Any]],
  grid_search_configs: Mapping[str, Sequence[Any]],
  create_args: Callable[..., Mapping[str, Any] | None],
  create_model: Callable[[], Model],
  create_dataset: object = None,
) -> tuple[dict[str, Any], list[int]]:
  """Returns the best settings and their partition, or `({}, [])` if none work.

  It prints each trial. One that raises ValueError, as when nothing fits, is
  unworkable. Any other error, or a malformed field, ends the search.

  Args:
    binary_search_configs: For each name, values of which only the first few
      work. Each list is bisected, the later ones inside the earlier.
    grid_search_configs: For each name, values to try in every combination.
    create_args: Takes the settings as keywords. It returns None if they cannot
      work, or else a dict of `batchSize`, `autoPipeConfig` and `clusterInfo`,
      and perhaps `inputShapes`, which are `create_model_profile`'s.
    create_model: As for `create_model_profile`.
    create_dataset: Unused, since nothing is run.
  """
  if create_dataset is not None:
    warnings.warn(
      "create_dataset is unused: the search only estimates.", stacklevel=2
    )
  trials = []
  for values in itertools.product(*grid_search_configs.values()):
    trials += _bisect(
      list(binary_search_configs.items()),
      dict(zip(grid_search_configs, values)),
      lambda settings: _run_trial(
        settings, create_args(**settings), create_model
      ),
    )
  best = min(trials, key=lambda trial: trial.cost, default=_Trial(INF, {}, []))
  return best.settings, best.partition
