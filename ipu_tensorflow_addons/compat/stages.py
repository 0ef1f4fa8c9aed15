"""Checks the assignment of a Keras model's layers to pipeline stages.

It uses only the public methods of IPU Keras, so an SDK and the built-in model
are checked alike.
"""

from __future__ import annotations

from typing import Any, Iterator, NamedTuple, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer, Model, Nest
from ipu_tensorflow_addons.compat import keras_internals, masks

# An item of `model.get_pipeline_stage_assignment()`. IPU Keras has six classes
# of them, with no common base.
Assignment = Any


class StagedCall(NamedTuple):
  """A call of a layer, and the stage that makes it."""

  layer: Layer
  stage: int


def leaves(assignments: Sequence[Assignment]) -> Iterator[Assignment]:
  """Yields the assignments of layers, with those of nested models opened up."""
  for assignment in assignments:
    if assignment.is_nested_model:
      yield from leaves(assignment.pipeline_stage_assignments)
    else:
      yield assignment


def declared_specs(model: Model) -> Nest:
  """Returns the nest of a model's input specs, or None if it is not built."""
  inputs = keras_internals.graph_inputs(model)
  if inputs is None:
    # IPU Keras adds these to a subclassed model when it traces its `call`.
    inputs = [
      layer.output
      for layer in model.layers
      if isinstance(layer, keras.layers.InputLayer)
    ]
    if len(inputs) == 1:
      (inputs,) = inputs
    else:
      inputs = keras_internals.input_specs(model) or inputs or None
  if inputs is None:
    return None
  return tf.nest.map_structure(
    lambda x: tf.TensorSpec(x.shape, x.dtype), inputs
  )


def refuse_lost_masks(
  model: Model, calls: Sequence[StagedCall], specs: Nest, mode: str
) -> None:
  """Raises ValueError if a needed Keras mask would have to cross a stage.

  Args:
    model: A Keras model.
    calls: Its calls of layers, in order.
    specs: The nest of its inputs' TensorSpecs.
    mode: "train", "test" or "predict". The last has no loss to need a mask.
  """
  if not masks.may_have_masks(model):
    return
  last_stage = max(call.stage for call in calls)
  links = masks.links(
    model,
    specs,
    [call.layer for call in calls],
    training=mode == "train",
    has_loss=mode != "predict",
  )
  for link in links:
    source = calls[link.source]
    if link.target is None:
      user, stage = "the loss and the metrics", last_stage
    else:
      user, stage = calls[link.target].layer.name, calls[link.target].stage
    if stage != source.stage:
      raise ValueError(
        f"A Keras mask does not cross a pipeline stage. In {model.name}, one "
        f"must pass from {source.layer.name} in stage {source.stage} to {user} "
        f"in stage {stage}, so an IPU would count the padding as data. Put "
        "the layer that makes the mask, and all that need it, in one stage. Or "
        "do without mask_zero and Masking: give those layers a tensor, as in "
        "`layer(x, mask=tf.not_equal(ids, 0))`, and the loss a `sample_weight`."
      )


def split_variable(
  calls: Sequence[StagedCall], device_mapping: Sequence[int]
) -> str | None:
  """Describes a variable that two IPUs would need, or returns None.

  Args:
    calls: A model's calls of layers, in order.
    device_mapping: The IPU of each stage.
  """
  first_users: dict[int, StagedCall] = {}
  for call in calls:
    for weight in getattr(call.layer, "weights", ()):
      first = first_users.setdefault(id(weight), call)
      if device_mapping[first.stage] != device_mapping[call.stage]:
        return (
          f"{first.layer.name} in stage {first.stage} and {call.layer.name} in "
          f"stage {call.stage} share the variable {weight.name}"
        )
  return None
