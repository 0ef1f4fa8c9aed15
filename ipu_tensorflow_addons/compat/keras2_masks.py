"""Layers that treat masks as Keras 2 did, for the models that it saved."""

from __future__ import annotations

import warnings
from typing import Any, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Config, Layer, Nest, ShapeLike
from ipu_tensorflow_addons.compat import layer, serialization

MERGES = (
  "Add",
  "Average",
  "Concatenate",
  "Maximum",
  "Minimum",
  "Multiply",
  "Subtract",
)
# In Keras 2 these hand on the mask of a sequence. In Keras 3.16 they do not.
SEQUENCE_LAYERS = (
  keras.layers.Bidirectional,
  keras.layers.RNN,
  keras.layers.TimeDistributed,
)


def _mask_of_steps(distributed: Layer, inputs: Nest, mask: Any) -> Any:
  """Returns the mask of a TimeDistributed layer's output."""
  inner = distributed.layer
  if getattr(inner, "mask_zero", False):
    return keras.ops.not_equal(inputs, 0)
  if isinstance(inner, keras.layers.Masking):
    return inner.compute_mask(inputs)
  if mask is None or (rank := len(mask.shape)) <= 2:
    return mask
  if rank < len(distributed.compute_output_shape(tuple(inputs.shape))):
    return mask
  return keras.ops.any(mask, tuple(range(2, rank)))


def sequence_masks(
  sequence_layer: Layer, inputs: Nest, mask: Nest
) -> list[Any] | None:
  """Returns the masks of the first outputs of one of `SEQUENCE_LAYERS`."""
  mask = tf.nest.flatten(mask)[0]
  if isinstance(sequence_layer, keras.layers.TimeDistributed):
    mask = _mask_of_steps(sequence_layer, inputs, mask)
  if mask is None or not getattr(sequence_layer, "return_sequences", True):
    return None
  return [mask] if getattr(sequence_layer, "merge_mode", True) else [mask, mask]


@serialization.register
class MaskedMerge(layer.Layer):
  """Does what one of Keras 2's merging layers did, for a model from its file.

  Keras 2 merges masked values like any others, and masks a place if any input
  does. Keras 3 replaces some of those values, and masks a place only if every
  input does.

  Args:
    kind: The name of Keras's class, which is one of `MERGES`.
    axis: For "Concatenate", its axis.
    **kwargs: Keras's base arguments.
  """

  def __init__(self, kind: str, axis: int = -1, **kwargs: Any) -> None:
    super().__init__(**kwargs)
    if kind not in MERGES:
      raise ValueError(f"`kind` must be one of {MERGES}, not {kind!r}.")
    self.kind, self.axis = kind, axis
    arguments = {"axis": axis} if kind == "Concatenate" else {}
    self._merge = getattr(keras.layers, kind)(
      dtype=self.dtype_policy, **arguments
    )
    self.supports_masking = True

  def build(self, input_shape: Sequence[ShapeLike]) -> None:
    self._merge.build(input_shape)
    self.built = True

  def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
    return self._merge([tf.identity(x) for x in inputs])  # These have no masks.

  def compute_output_shape(self, input_shape: Sequence[ShapeLike]) -> ShapeLike:
    return self._merge.compute_output_shape(input_shape)

  def compute_mask(self, inputs: Nest, mask: Nest = None) -> Nest:
    """Returns the mask of the output. It also takes symbolic tensors."""
    ops = keras.ops
    if all(part is None for part in tf.nest.flatten(mask)):
      return None
    rank = len(inputs[0].shape)
    if self.kind == "Concatenate" and self.axis % rank != rank - 1:
      masks = [
        ops.ones_like(x[..., 0], "bool") if part is None else part
        for x, part in zip(inputs, mask)
      ]
      return ops.concatenate(masks, self.axis % rank)
    merged, *others = (part for part in mask if part is not None)
    for part in others:
      merged = ops.logical_and(merged, part)
    return merged

  def get_config(self) -> Config:
    return self._config("kind", "axis")


@serialization.register
class MaskKeeper(layer.Layer):
  """Gives one of `SEQUENCE_LAYERS` its inputs' mask, and hands that mask on.

  Args:
    inner: The layer.
    **kwargs: Keras's base arguments.
  """

  def __init__(self, inner: Layer, **kwargs: Any) -> None:
    super().__init__(**{**kwargs, "autocast": False})
    self.inner = inner
    self.supports_masking = True

  def build(self, input_shape: ShapeLike) -> None:
    if not self.inner.built:
      self.inner.build(input_shape)
    self.built = True

  def call(
    self,
    inputs: tf.Tensor,
    mask: tf.Tensor | None = None,
    training: bool | None = None,
    initial_state: Nest = None,
  ) -> Nest:
    mask = layer.mask_of(inputs, mask)
    state = {} if initial_state is None else {"initial_state": initial_state}
    with warnings.catch_warnings():
      warnings.filterwarnings("ignore", ".*destroy the mask")
      return self.inner(inputs, mask=mask, training=training, **state)

  def compute_mask(self, inputs: Nest, mask: Nest = None) -> Nest:
    return sequence_masks(self.inner, inputs, mask)

  def get_config(self) -> Config:
    return {**self._config(), "inner": keras.layers.serialize(self.inner)}

  @classmethod
  def from_config(cls, config: Config) -> MaskKeeper:
    return cls(**{**config, "inner": keras.layers.deserialize(config["inner"])})
