"""Finds a model's pipeline, and refuses one that an IPU would refuse."""

from __future__ import annotations

from typing import Sequence

from ipu_tensorflow_addons._typing import Model, Nest
from ipu_tensorflow_addons.compat.stages import StagedCall
from ipu_tensorflow_addons.ipu_model.ipu.ops import _pipeline_arguments
from ipu_tensorflow_addons.ipu_model.keras import call_graph, settings
from ipu_tensorflow_addons.ipu_model.runtime import schedules


def staged_calls(model: Model, inputs: Nest = None) -> list[call_graph.Call]:
  """Returns a model's calls. An assignment's stages replace those of scopes."""
  calls = call_graph.calls_of(model, inputs)
  options = settings.of(model)
  if options and options.stages is not None:
    call_graph.set_stages(calls, options.stages or None)
  return calls


def pipeline_of(calls: Sequence[call_graph.Call]) -> tuple[StagedCall, ...]:
  """Returns each call of a layer with its stage, or () if none has a stage."""
  leaves = list(call_graph.leaves(calls))
  if all(leaf.stage is None for leaf in leaves):
    return ()
  check_all_staged(calls)
  return tuple(StagedCall(leaf.layer, leaf.stage or 0) for leaf in leaves)


def device_mapping(
  options: settings.Settings, pipeline: Sequence[StagedCall]
) -> list[int]:
  stage_count = max(call.stage for call in pipeline) + 1
  return options.device_mapping or list(range(stage_count))


def check_all_staged(calls: Sequence[call_graph.Call]) -> None:
  """Raises ValueError if some calls have a stage and others have none."""
  leaves = list(call_graph.leaves(calls))
  missing = [leaf.layer.name for leaf in leaves if leaf.stage is None]
  if 0 < len(missing) < len(leaves):
    raise ValueError(
      "All layers of a pipelined model must have an associated pipeline stage, "
      f"but {missing} have none."
    )


def check_dependencies(calls: Sequence[call_graph.Call]) -> None:
  """Raises ValueError if a call takes the output of a later stage."""

  def stages(call: call_graph.Call) -> list[int]:
    return [leaf.stage or 0 for leaf in call_graph.leaves([call])] or [0]

  for call in calls:
    check_dependencies(call.nested_calls or [])
    for parent in call.parents:
      if max(stages(parent)) > min(stages(call)):
        raise ValueError(
          f"Layer {call.layer.name} in pipeline stage {min(stages(call))} has "
          "a dependency from a pipeline stage which has not yet been executed, "
          f"that of {parent.layer.name}."
        )


def check(
  calls: Sequence[call_graph.Call],
  options: settings.Settings,
  mapping: Sequence[int],
  is_training: bool,
  depth: int,
) -> None:
  """Raises an error unless a pipeline can run `depth` batches at a time."""
  check_dependencies(calls)
  stages = {leaf.stage or 0 for leaf in call_graph.leaves(calls)}
  if empty := sorted(set(range(max(stages))) - stages):
    raise RuntimeError(
      # Programs match the word as IPU Keras spells it.
      "All stages in a pipeline must have at lease one layer. The highest "
      f"stage with an assignment is stage {max(stages)}, however the stages "
      f"{empty} had no assignments."
    )
  chosen = options.pipelining
  schedule = (
    chosen.get("pipeline_schedule") or schedules.PipelineSchedule.Grouped
  )
  schedules.check_mapping(schedule, mapping, len(stages), is_training)
  for direction in ("forward", "backward") if is_training else ("forward",):
    name = f"{direction}_propagation_stages_poplar_options"
    _pipeline_arguments.check_stage_options(name, chosen.get(name), len(stages))
  length = schedules.phases(schedule, mapping, is_training)
  schedules.check(schedule, chosen.get("recomputation_mode"), length, depth)
