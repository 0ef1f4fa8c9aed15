"""Finds a model's pipeline, and refuses one that an IPU would refuse."""

from __future__ import annotations

import warnings
from typing import Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Model, Nest
from ipu_tensorflow_addons.compat import stages as stage_checks
from ipu_tensorflow_addons.compat.stages import StagedCall
from ipu_tensorflow_addons.ipu_model.ipu.ops.pipelining_ops import (
  PipelineSchedule,
)
from ipu_tensorflow_addons.ipu_model.keras import call_graph, settings


def staged_calls(model: Model, inputs: Nest = None) -> list[call_graph.Call]:
  """Returns a model's calls. An assignment's stages replace those of scopes."""
  calls = call_graph.calls_of(model, inputs)
  options = settings.of(model)
  if options and options.stages is not None:
    call_graph.set_stages(calls, options.stages or None)
  return calls


def pipeline_of(
  model: Model, inputs: Nest, mode: str
) -> tuple[StagedCall, ...]:
  """Returns each call of a layer with its stage, or () if none has a stage."""
  calls = staged_calls(model, inputs)
  leaves = list(call_graph.leaves(calls))
  stages = {leaf.stage for leaf in leaves if leaf.stage is not None}
  if not stages:
    return ()
  check_all_staged(calls)
  check_dependencies(calls)
  empty = sorted(set(range(max(stages))) - stages)
  if empty:
    raise RuntimeError(
      f"All stages in a pipeline must have at least one layer, but {empty} "
      "have none."
    )
  if len(stages) < 2:
    raise ValueError("A pipeline needs at least two stages, but this has one.")
  norm = keras.layers.BatchNormalization
  if mode == "train" and any(isinstance(leaf.layer, norm) for leaf in leaves):
    warnings.warn(
      "In a pipeline on an IPU, the moving statistics of BatchNormalization "
      "are not updated properly.",
      stacklevel=2,
    )
  return tuple(StagedCall(leaf.layer, leaf.stage or 0) for leaf in leaves)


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
          f"Layer {call.layer.name} has a dependency from a pipeline stage "
          f"which has not yet been executed, that of {parent.layer.name}."
        )


def check_variables(calls: Sequence[StagedCall], mapping: list[int]) -> None:
  """Raises UnimplementedError if stages on two IPUs share a variable."""
  description = stage_checks.split_variable(calls, mapping)
  if description:
    raise tf.errors.UnimplementedError(
      None,
      None,
      f"{description}, but an input can only be used by pipeline stages on the "
      "same IPU. Put them in one stage, or on one IPU with `device_mapping`.",
    )


def device_mapping(options: settings.Settings, stages: int) -> list[int]:
  """Returns the IPU of each stage, once the options are seen to fit them."""
  mapping = options.device_mapping
  if mapping is not None and len(mapping) != stages:
    raise ValueError(
      f"Each stage must be mapped to an IPU, but there are {stages} stages and "
      f"device_mapping is {mapping}."
    )
  for direction in ("forward", "backward"):
    name = f"{direction}_propagation_stages_poplar_options"
    poplar_options = options.pipelining.get(name)
    if poplar_options and len(poplar_options) != stages:
      raise ValueError(
        f"`{name}` must have an entry for each of the {stages} stages."
      )
  return mapping or list(range(stages))


def check_depth(
  options: settings.Settings, mapping: list[int], mode: str, depth: int
) -> None:
  """Raises an error if the schedule cannot take `depth` batches at a time."""
  schedule = (
    options.pipelining.get("pipeline_schedule") or PipelineSchedule.Grouped
  )
  stages = len(mapping)
  is_training = mode == "train"
  multiple = 1
  if schedule == PipelineSchedule.Grouped:
    multiple = 2 * stages if is_training else stages
  elif schedule == PipelineSchedule.Interleaved:
    if is_training and len(set(mapping)) < stages:
      raise NotImplementedError(
        "The Interleaved schedule cannot train with two stages on one IPU, as "
        f"in device_mapping={mapping}. Use the Grouped schedule."
      )
    multiple = stages if mapping == list(range(stages)) else 1
  if depth % multiple:
    option = (
      "gradient_accumulation_steps_per_replica"
      if is_training
      else "steps_per_execution"
    )
    raise tf.errors.FailedPreconditionError(
      None,
      None,
      f"The pipeline's depth, `{option}`, must be a multiple of {multiple} for "
      f"{stages} stages and this schedule, but it is {depth}.",
    )
