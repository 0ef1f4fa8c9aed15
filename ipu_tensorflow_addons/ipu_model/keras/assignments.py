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


class FunctionalLayerPipelineStageAssignment:
  """The stage of one call of a layer in a functional model."""

  is_nested_model = False

  def __init__(
    self, layer: Layer, node_index: int, pipeline_stage: int | None = None
  ) -> None:
    self.layer = layer
    self.node_index = node_index
    self.pipeline_stage = pipeline_stage
    self.inbound_layers: list[Layer] = []


class ModelLayerPipelineStageAssignment(FunctionalLayerPipelineStageAssignment):
  """The stage of one call of a layer in a subclassed model."""


class SequentialNestedModelPipelineStageAssignment:
  """The stages of a model that is a layer of a Sequential model."""

  is_nested_model = True

  def __init__(
    self, nested_model: Model, pipeline_stage_assignments: list[Assignment]
  ) -> None:
    self.nested_model = nested_model
    self.pipeline_stage_assignments = pipeline_stage_assignments


class FunctionalNestedModelPipelineStageAssignment:
  """The stages of a model that a functional model calls."""

  is_nested_model = True

  def __init__(
    self,
    nested_model: Model,
    node_index: int,
    pipeline_stage_assignments: list[Assignment],
  ) -> None:
    self.nested_model = nested_model
    self.node_index = node_index
    self.pipeline_stage_assignments = pipeline_stage_assignments
    self.inbound_layers: list[Layer] = []


class NestedModelPipelineStageAssignment(
  FunctionalNestedModelPipelineStageAssignment
):
  """The stages of a model that a subclassed model calls."""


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
  return [_assignment(model, call) for call in pipelines.staged_calls(model)]


def set_pipeline_stage_assignment(
  model: Model, pipeline_stage_assignment: list[Assignment]
) -> None:
  """Sets the stages from assignments or, for a Sequential, from integers."""
  calls = call_graph.calls_of(model)
  is_sequential = isinstance(model, keras.Sequential)
  are_integers = isinstance(pipeline_stage_assignment, list) and all(
    type(stage) is int for stage in pipeline_stage_assignment
  )
  if is_sequential and are_integers:
    call_graph.set_stages(calls, pipeline_stage_assignment)
  else:
    call_graph.set_stages(calls, _read_stages(calls, pipeline_stage_assignment))
  if is_sequential:
    _check_consecutive(tf.nest.flatten(call_graph.stages_of(calls)))
  pipelines.check_dependencies(calls)
  settings.required(model).stages = call_graph.stages_of(calls)


def reset_pipeline_stage_assignment(model: Model) -> None:
  """Takes every layer off its stage, even one that a scope gave it."""
  settings.required(model).stages = []


def _assignment(model: Model, call: call_graph.Call) -> Assignment:
  """Returns a call's assignment, of the class that its kind of model has."""
  layer, index = call.layer, call.node_index
  is_sequential = isinstance(model, keras.Sequential)
  is_subclassed = keras_internals.is_subclassed(model)
  assignment: Assignment
  if call.nested_calls is None:
    if is_sequential:
      return SequentialLayerPipelineStageAssignment(layer, call.stage)
    if is_subclassed:
      assignment = ModelLayerPipelineStageAssignment(layer, index, call.stage)
    else:
      assignment = FunctionalLayerPipelineStageAssignment(
        layer, index, call.stage
      )
  else:
    nested = [_assignment(layer, inner) for inner in call.nested_calls]
    if is_sequential:
      return SequentialNestedModelPipelineStageAssignment(layer, nested)
    if is_subclassed:
      assignment = NestedModelPipelineStageAssignment(layer, index, nested)
    else:
      assignment = FunctionalNestedModelPipelineStageAssignment(
        layer, index, nested
      )
  assignment.inbound_layers = call_graph.inbound_layers(model, call)
  return assignment


def _read_stages(
  calls: Sequence[call_graph.Call], assignments: list[Assignment]
) -> call_graph.Stages:
  """Checks that the assignments fit the calls, and returns their stages."""
  if not isinstance(assignments, list):
    raise ValueError(
      f"`pipeline_stage_assignment` needs to be a list, but is {assignments!r}."
    )
  call_graph.set_stages(calls, [None] * len(assignments))  # Checks the length.
  stages: call_graph.Stages = []
  for call, assignment in zip(calls, assignments):
    _check_is_for(call, assignment)
    if assignment.is_nested_model:
      nested = assignment.pipeline_stage_assignments
      stages.append(_read_stages(call.nested_calls or [], nested))
    elif assignment.pipeline_stage is None:
      raise ValueError(
        f"Layer {call.layer.name} has not been assigned a pipeline stage."
      )
    else:
      stages.append(int(assignment.pipeline_stage))
  return stages


def _check_is_for(call: call_graph.Call, assignment: Assignment) -> None:
  if not hasattr(assignment, "is_nested_model"):
    raise ValueError(
      "`pipeline_stage_assignment` needs to be a list of the objects that "
      f"get_pipeline_stage_assignment returns, but it has {assignment!r}."
    )
  is_nested = assignment.is_nested_model
  layer = assignment.nested_model if is_nested else assignment.layer
  node_index = getattr(assignment, "node_index", 0)
  if layer is not call.layer or node_index != call.node_index:
    raise ValueError(
      "The order of the assignment does not match the post-order of the "
      f"model's layers: it has {layer.name} in place of {call.layer.name}."
    )


def _check_consecutive(stages: list[int]) -> None:
  steps = [later - earlier for earlier, later in zip(stages, stages[1:])]
  if stages[:1] != [0] or any(step not in (0, 1) for step in steps):
    raise ValueError(
      "The first layer of a Sequential model must be on stage 0, and each "
      f"other on the stage before it or the next, but the stages are {stages}."
    )
