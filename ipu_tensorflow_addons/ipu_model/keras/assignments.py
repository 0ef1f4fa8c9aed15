"""The assignment of a model's layers to pipeline stages."""

from __future__ import annotations

from typing import Any, Callable, Iterator, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import keras_internals
from ipu_tensorflow_addons.ipu_model.keras import layer_calls, settings
from ipu_tensorflow_addons.ipu_model.keras.layer_calls import Call


class SequentialLayerPipelineStageAssignment:
  is_nested_model = False

  def __init__(self, layer: Any, pipeline_stage: int | None = None) -> None:
    self.layer, self.pipeline_stage = layer, pipeline_stage


class FunctionalLayerPipelineStageAssignment:
  is_nested_model = False

  def __init__(
    self, layer: Any, node_index: int, pipeline_stage: int | None = None
  ) -> None:
    self.layer, self.node_index, self.pipeline_stage = (
      layer,
      node_index,
      pipeline_stage,
    )
    self.inbound_layers: list[Any] = []


class ModelLayerPipelineStageAssignment(FunctionalLayerPipelineStageAssignment):
  pass


class SequentialNestedModelPipelineStageAssignment:
  is_nested_model = True

  def __init__(
    self, nested_model: Any, pipeline_stage_assignments: list[Any]
  ) -> None:
    self.nested_model = nested_model
    self.pipeline_stage_assignments = pipeline_stage_assignments


class FunctionalNestedModelPipelineStageAssignment:
  is_nested_model = True

  def __init__(
    self,
    nested_model: Any,
    node_index: int,
    pipeline_stage_assignments: list[Any],
  ) -> None:
    self.nested_model, self.node_index = nested_model, node_index
    self.pipeline_stage_assignments = pipeline_stage_assignments
    self.inbound_layers: list[Any] = []


class NestedModelPipelineStageAssignment(
  FunctionalNestedModelPipelineStageAssignment
):
  pass


def leaves(calls: Sequence[Call]) -> Iterator[Call]:
  for call in calls:
    yield from [call] if call.inner is None else leaves(call.inner)


def stages_of(calls: Sequence[Call]) -> list[Any]:
  return [c.stage if c.inner is None else stages_of(c.inner) for c in calls]


def _put(calls: Sequence[Call], stages: Any) -> None:
  """`stages` is a list as from `stages_of`, or one stage for all the calls."""
  if not isinstance(stages, list):
    stages = [stages] * len(calls)
  if len(stages) != len(calls):
    raise ValueError(
      f"The length of the assignment, {len(stages)}, does not match the number "
      f"of layers called in the model, {len(calls)}."
    )
  for call, stage in zip(calls, stages):
    if call.inner is None:
      call.stage = stage
    else:
      _put(call.inner, stage)


def staged_calls(model: Any, inputs: Any = None) -> list[Call]:
  """Returns the model's calls, with the stages that are in force."""
  calls, options = layer_calls.of(model, inputs), settings.of(model)
  if options and options.stages is not None:
    _put(calls, options.stages or None)
  return calls


def _objects(model: Any, calls: Sequence[Call]) -> list[Any]:
  subclassed, objects = keras_internals.is_subclassed(model), []
  for call in calls:
    layer = call.layer
    entry: Any
    inner = None if call.inner is None else _objects(layer, call.inner)
    if isinstance(model, keras.Sequential):
      entry = (
        SequentialLayerPipelineStageAssignment(layer, call.stage)
        if inner is None
        else SequentialNestedModelPipelineStageAssignment(layer, inner)
      )
    else:
      kind: Any = (
        (
          FunctionalLayerPipelineStageAssignment,
          FunctionalNestedModelPipelineStageAssignment,
        ),
        (ModelLayerPipelineStageAssignment, NestedModelPipelineStageAssignment),
      )[subclassed][inner is not None]
      entry = kind(
        layer, call.node_index, call.stage if inner is None else inner
      )
      entry.inbound_layers = layer_calls.inbound_layers(model, call)
    objects.append(entry)
  return objects


def get_pipeline_stage_assignment(model: Any) -> list[Any]:
  return _objects(model, staged_calls(model))


def _read(calls: Sequence[Call], entries: Any) -> list[Any]:
  if not isinstance(entries, list):
    raise ValueError(
      f"`pipeline_stage_assignment` needs to be a list, but is {entries!r}."
    )
  _put(calls, [None] * len(entries))
  stages: list[Any] = []
  for call, entry in zip(calls, entries):
    if not hasattr(entry, "is_nested_model"):
      raise ValueError(
        "`pipeline_stage_assignment` needs to be a list of the objects that "
        f"get_pipeline_stage_assignment returns, but it has {entry!r}."
      )
    layer = entry.nested_model if entry.is_nested_model else entry.layer
    if (
      layer is not call.layer
      or getattr(entry, "node_index", 0) != call.node_index
    ):
      raise ValueError(
        f"The order of the assignment does not match the post-order of the "
        f"model's layers: it has {layer.name} in place of {call.layer.name}."
      )
    if entry.is_nested_model:
      stages.append(_read(call.inner or [], entry.pipeline_stage_assignments))
    elif entry.pipeline_stage is None:
      raise ValueError(
        f"Layer {layer.name} has not been assigned a pipeline stage."
      )
    else:
      stages.append(int(entry.pipeline_stage))
  return stages


def set_pipeline_stage_assignment(
  model: Any, pipeline_stage_assignment: Any
) -> None:
  calls, entries = layer_calls.of(model), pipeline_stage_assignment
  is_sequential = isinstance(model, keras.Sequential)
  if (
    is_sequential
    and isinstance(entries, list)
    and all(type(e) is int for e in entries)
  ):
    _put(calls, entries)
  else:
    _put(calls, _read(calls, entries))
  if is_sequential:
    flat = tf.nest.flatten(stages_of(calls))
    if flat[:1] != [0] or any(
      b - a not in (0, 1) for a, b in zip(flat, flat[1:])
    ):
      raise ValueError(
        "The first layer of a Sequential model must be on stage 0, and each "
        f"other on the stage before it or the next, but the stages are {flat}."
      )
  check_dependencies(calls)
  vars(model)["_ipu_settings"].stages = stages_of(calls)


def check_dependencies(calls: Sequence[Call]) -> None:
  def stages(call: Call) -> list[int]:
    return [leaf.stage or 0 for leaf in leaves([call])] or [0]

  for call in calls:
    check_dependencies(call.inner or [])
    for parent in call.parents:
      if max(stages(parent)) > min(stages(call)):
        raise ValueError(
          f"Layer {call.layer.name} has a dependency from a pipeline stage "
          f"which has not yet been executed, that of {parent.layer.name}."
        )


def reset_pipeline_stage_assignment(model: Any) -> None:
  vars(model)["_ipu_settings"].stages = []


def print_pipeline_stage_assignment_summary(
  model: Any,
  line_length: int | None = None,
  print_fn: Callable[[str], Any] | None = None,
) -> None:
  write, calls = print_fn or print, staged_calls(model)
  is_sequential = isinstance(model, keras.Sequential)
  width = line_length or (60 if is_sequential else 89)
  shares = [0.5, 0.5] if is_sequential else [0.4, 0.4, 0.2]

  def write_row(*fields: Any) -> None:
    sizes = [int(width * share) for share in shares]
    cells = (
      str(field)[: size - 1].ljust(size) for field, size in zip(fields, sizes)
    )
    write("".join(cells).ljust(width))

  def write_calls(owner: Any, calls: Sequence[Call], indent: str) -> None:
    for call in calls:
      title = f"{indent}{call.layer.name} ({type(call.layer).__name__})"
      stage = call.stage if call.inner is None else ""
      if is_sequential:
        write_row(title, stage)
      else:
        inputs = ", ".join(
          x.name for x in layer_calls.inbound_layers(owner, call)
        )
        write_row(f"{title} ({call.node_index})", inputs, stage)
      is_last = call is calls[-1] and not indent and not call.inner
      write(("=" if is_last else "_") * width)
      write_calls(call.layer, call.inner or [], indent + "  ")

  write(f'Model: "{model.name}"')
  write("_" * width)
  if is_sequential:
    write_row("Layer (type)", "Pipeline Stage")
  else:
    write_row("Layer (type) (node index)", "Input Layers", "Pipeline Stage")
  write("=" * width)
  write_calls(model, calls, "")
