"""Gets and sets a model's pipeline stages, through IPU Keras's assignments.

An assignment is an object that stands for one call of a layer. Programs get a
list of them, set each one's `pipeline_stage`, and pass the list back.
"""

from __future__ import annotations

from typing import Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer, Model
from ipu_tensorflow_addons.compat import keras_internals
from ipu_tensorflow_addons.compat.stages import Assignment
from ipu_tensorflow_addons.ipu_model.keras import (
  call_graph,
  pipelines,
  settings,
)


class SequentialLayerPipelineStageAssignment:
  """The stage of a layer in a Sequential model."""

  is_nested_model = False

  def __init__(self, layer: Layer, pipeline_stage: int | None = None) -> None:
    self.layer = layer
    self.pipeline_stage = pipeline_stage


class ModelLayerPipelineStageAssignment:
  """The stage of one call of a layer in a subclassed model."""

  is_nested_model = False

  def __init__(
    self, layer: Layer, node_index: int, pipeline_stage: int | None = None
  ) -> None:
    self.layer = layer
    self.node_index = node_index
    self.pipeline_stage = pipeline_stage
    self.inbound_layers: list[Layer] = []


class FunctionalLayerPipelineStageAssignment(ModelLayerPipelineStageAssignment):
  """The stage of one call of a layer in a functional model."""


class _NestedAssignment:
  is_nested_model = True

  def __init__(
    self, nested_model: Model, pipeline_stage_assignments: list[Assignment]
  ) -> None:
    self.nested_model = nested_model
    self._assignments = list(pipeline_stage_assignments)

  @property
  def pipeline_stage_assignments(self) -> list[Assignment]:
    """A new list of those of the nested model's own calls."""
    return list(self._assignments)


class SequentialNestedModelPipelineStageAssignment(_NestedAssignment):
  """The stages of a model that is a layer of a Sequential model."""


class NestedModelPipelineStageAssignment(_NestedAssignment):
  """The stages of a model that a subclassed model calls."""

  def __init__(
    self,
    nested_model: Model,
    node_index: int,
    pipeline_stage_assignments: list[Assignment],
  ) -> None:
    super().__init__(nested_model, pipeline_stage_assignments)
    self.node_index = node_index
    self.inbound_layers: list[Layer] = []


class FunctionalNestedModelPipelineStageAssignment(
  NestedModelPipelineStageAssignment
):
  """The stages of a model that a functional model calls."""


CLASSES = (
  FunctionalLayerPipelineStageAssignment,
  FunctionalNestedModelPipelineStageAssignment,
  ModelLayerPipelineStageAssignment,
  NestedModelPipelineStageAssignment,
  SequentialLayerPipelineStageAssignment,
  SequentialNestedModelPipelineStageAssignment,
)


def get_pipeline_stage_assignment(model: Model) -> list[Assignment]:
  """Returns an assignment for each call of a layer, in order."""
  _require_built(model, "get")
  return [_assignment(model, call) for call in pipelines.staged_calls(model)]


def set_pipeline_stage_assignment(
  model: Model, pipeline_stage_assignment: list[Assignment]
) -> None:
  """Sets the stages from assignments or, for a Sequential, from integers."""
  _require_built(model, "set")
  calls = call_graph.calls_of(model)
  is_sequential = isinstance(model, keras.Sequential)
  are_integers = isinstance(pipeline_stage_assignment, list) and all(
    type(stage) is int for stage in pipeline_stage_assignment
  )
  if is_sequential and are_integers:
    call_graph.set_stages(calls, pipeline_stage_assignment)
  else:
    call_graph.set_stages(
      calls, _read_stages(model, calls, pipeline_stage_assignment)
    )
  if is_sequential:
    _check_consecutive(tf.nest.flatten(call_graph.stages_of(calls)))
  pipelines.check_dependencies(calls)
  settings.required(model).stages = call_graph.stages_of(calls)


def reset_pipeline_stage_assignment(model: Model) -> None:
  """Takes every layer off its stage, even one that a scope gave it."""
  settings.required(model).stages = []


def _require_built(model: Model, verb: str) -> None:
  if (
    keras_internals.is_subclassed(model)
    and call_graph.traced_specs(model) is None
  ):
    raise RuntimeError(
      f"Cannot {verb} pipeline stage assignments for model `{model.name}` "
      "which has not been built yet. Call `build` with the shape of its inputs."
    )


def _class_for(model: Model, call: call_graph.Call) -> type:
  """Returns the class of assignment that a call has in its kind of model."""
  classes: tuple[type, type]
  if isinstance(model, keras.Sequential):
    classes = (
      SequentialLayerPipelineStageAssignment,
      SequentialNestedModelPipelineStageAssignment,
    )
  elif keras_internals.is_subclassed(model):
    classes = (
      ModelLayerPipelineStageAssignment,
      NestedModelPipelineStageAssignment,
    )
  else:
    classes = (
      FunctionalLayerPipelineStageAssignment,
      FunctionalNestedModelPipelineStageAssignment,
    )
  return classes[call.nested_calls is not None]


def _assignment(model: Model, call: call_graph.Call) -> Assignment:
  stages: int | list[Assignment] | None = call.stage
  if call.nested_calls is not None:
    stages = [_assignment(call.layer, inner) for inner in call.nested_calls]
  if isinstance(model, keras.Sequential):
    return _class_for(model, call)(call.layer, stages)
  assignment = _class_for(model, call)(call.layer, call.node_index, stages)
  assignment.inbound_layers = call_graph.inbound_layers(model, call)
  return assignment


def _read_stages(
  model: Model, calls: Sequence[call_graph.Call], assignments: list[Assignment]
) -> call_graph.Stages:
  """Checks that the assignments fit the calls, and returns their stages."""
  if not isinstance(assignments, list):
    raise ValueError(
      f"`pipeline_stage_assignment` needs to be a list, but is {assignments!r}."
    )
  call_graph.set_stages(calls, [None] * len(assignments))  # Checks the length.
  stages: call_graph.Stages = []
  for call, assignment in zip(calls, assignments):
    _check_is_for(model, call, assignment)
    if assignment.is_nested_model:
      nested = assignment.pipeline_stage_assignments
      stages.append(_read_stages(call.layer, call.nested_calls or [], nested))
    elif assignment.pipeline_stage is None:
      raise ValueError(
        f"Layer {call.layer.name} with node_index {call.node_index} has not "
        "been assigned a pipeline stage."
      )
    else:
      stages.append(int(assignment.pipeline_stage))
  return stages


def _check_is_for(
  model: Model, call: call_graph.Call, assignment: Assignment
) -> None:
  kind = _class_for(model, call)
  if not isinstance(assignment, kind):
    raise ValueError(
      f"The pipeline stage assignment for layer {call.layer.name} in "
      f"{model.name} must be an instance of `{kind.__name__}`, but is "
      f"{assignment!r}. Use the list from get_pipeline_stage_assignment."
    )
  given: Assignment = assignment
  layer = given.nested_model if given.is_nested_model else given.layer
  if (
    layer is not call.layer
    or getattr(given, "node_index", 0) != call.node_index
  ):
    raise ValueError(
      "The order of `pipeline_stage_assignment` does not match the post-order "
      f"of the model's layers: it has {layer.name} in place of "
      f"{call.layer.name}."
    )


def _check_consecutive(stages: list[int]) -> None:
  steps = [later - earlier for earlier, later in zip(stages, stages[1:])]
  if stages[:1] != [0] or any(step not in (0, 1) for step in steps):
    raise ValueError(
      "The first layer of a Sequential model must be on stage 0, and each "
      f"other on the stage before it or the next, but the stages are {stages}."
    )
