"""Subclasses of Keras 3's layers that treat masks as Keras 2.6's do.

They have no arguments or weights of their own, so a layer that has been built
can take one as its class.
"""

from __future__ import annotations

import functools
import sys
from typing import Any, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer, Nest
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, serialization
from ipu_tensorflow_addons.compat.layer import mask_of

SEQUENCE_LAYERS = (
  keras.layers.Bidirectional,
  keras.layers.RNN,
  keras.layers.TimeDistributed,
)


def is_users(module: str) -> bool:
  """Returns whether the module of this name is neither Keras's nor ours."""
  return not module.startswith(("keras.", "ipu_tensorflow_addons."))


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


def _unmasked(values: Nest) -> Nest:
  return tf.nest.map_structure(
    lambda x: x if mask_of(x, None) is None else tf.identity(x), values
  )


class Keras2Layer:
  """The base of each subclass here.

  Attributes:
    stock_class: Keras 3's class.
    until_release: The minor release of Keras 2 that changed to Keras 3's rule.
  """

  stock_class: Any
  until_release = sys.maxsize

  def __init__(self, *args: Any, **kwargs: Any) -> None:
    self.stock_class.__init__(self, *args, **kwargs)
    self.supports_masking = True


class Merge(Keras2Layer):
  """Merges masked values like any others, and masks a place if any input does.

  Keras 3 replaces some of those values, and masks a place only if every input
  does.
  """

  def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
    return self.stock_class.call(self, _unmasked(inputs))

  def compute_mask(self, inputs: Nest, mask: Nest = None) -> Nest:
    """Returns the mask of the output. It also takes symbolic tensors."""
    ops = keras.ops
    if all(part is None for part in tf.nest.flatten(mask)):
      return None
    rank = len(inputs[0].shape)
    axis = getattr(self, "axis", -1) % rank
    if axis != rank - 1:
      masks = [
        ops.ones_like(x[..., 0], "bool") if part is None else part
        for x, part in zip(inputs, mask)
      ]
      return ops.concatenate(masks, axis)
    merged, *others = (part for part in mask if part is not None)
    for part in others:
      merged = ops.logical_and(merged, part)
    return merged


class _OnSequences(Keras2Layer):
  """Hands on the mask of a sequence, or the one that its layer makes."""

  def compute_mask(self, inputs: Nest, mask: Nest = None) -> Nest:
    return sequence_masks(self, inputs, mask)


class _Recurrence(_OnSequences):
  """Follows the mask of a sequence even when it is given a state."""

  def call(
    self,
    sequences: tf.Tensor,
    initial_state: Nest = None,
    mask: tf.Tensor | None = None,
    training: bool | None = None,
  ) -> Nest:
    mask = mask_of(sequences, mask)
    return self.stock_class.call(self, sequences, initial_state, mask, training)


class Maskless(Keras2Layer):
  """Hands no mask on."""

  until_release = 10

  def compute_mask(self, inputs: Nest, mask: Nest = None) -> None:
    return None


def with_masked_scores(scores: Any, mask: Any) -> Any:
  """Lowers the masked scores of a softmax. It also takes symbolic tensors.

  A row that is wholly masked then has even weights. Keras 3 gives it zeros.
  """
  lowest = -65504.0 if keras.ops.dtype(scores) == "float16" else -1e9
  return scores + (1 - keras.ops.cast(mask, scores.dtype)) * lowest


class Softmax(Keras2Layer):
  """Gives even weights to a row that is wholly masked."""

  def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
    scores = inputs if mask is None else with_masked_scores(inputs, mask)
    return self.stock_class.call(self, scores)


class Attention(Keras2Layer):
  """Attends evenly to all values, from a query that may attend to none."""

  def _apply_scores(
    self,
    scores: tf.Tensor,
    value: tf.Tensor,
    scores_mask: tf.Tensor | None = None,
    training: bool = False,
  ) -> Nest:
    if scores_mask is not None:
      if len(scores_mask.shape) == 2:
        scores_mask = scores_mask[:, None]
      scores = with_masked_scores(scores, scores_mask)
    return self.stock_class._apply_scores(self, scores, value, None, training)


class MultiHeadAttention(Maskless):
  """Follows only `attention_mask`, and as `Attention` does."""

  def _masked_softmax(
    self: Any, scores: tf.Tensor, mask: tf.Tensor | None = None
  ) -> tf.Tensor:
    if mask is not None:
      while len(mask.shape) < len(scores.shape):
        mask = tf.expand_dims(mask, -2 * len(self._attention_axes) - 1)
      scores = with_masked_scores(scores, mask)
    return self._softmax(scores)

  def call(
    self,
    query: tf.Tensor,
    value: tf.Tensor,
    key: tf.Tensor | None = None,
    attention_mask: tf.Tensor | None = None,
    return_attention_scores: bool = False,
    training: bool | None = None,
    **kwargs: Any,
  ) -> Nest:
    return self.stock_class.call(
      self,
      *_unmasked((query, value, key)),
      attention_mask=attention_mask,
      return_attention_scores=return_attention_scores,
      training=training,
      **{name: x for name, x in kwargs.items() if not name.endswith("_mask")},
    )


class BatchNorm(Keras2Layer):
  """Counts masked places in its statistics."""

  until_release = 12

  def call(
    self,
    inputs: tf.Tensor,
    training: bool | None = None,
    mask: tf.Tensor | None = None,
  ) -> tf.Tensor:
    return self.stock_class.call(self, inputs, training)


_RULES = {
  Merge: "Add Average Concatenate Maximum Minimum Multiply Subtract",
  _Recurrence: """Bidirectional ConvLSTM1D ConvLSTM2D ConvLSTM3D GRU LSTM RNN
    SimpleRNN""",
  _OnSequences: "TimeDistributed",
  Maskless: "Normalization Rescaling",
  Softmax: "Softmax",
  Attention: "AdditiveAttention Attention",
  MultiHeadAttention: "MultiHeadAttention",
  BatchNorm: "BatchNormalization",
}


def _subclass(name: str, rule: type[Keras2Layer]) -> Any:
  """Returns a subclass with the same name, by which Keras finds its weights."""
  stock = getattr(keras.layers, name)
  members = {"stock_class": stock, "__module__": __name__}
  return serialization.register(
    type(name, (rule, stock), members), f"Keras2{name}"
  )


# By Keras 3's classes, their subclasses.
SUBCLASSES = {
  getattr(keras.layers, name): _subclass(name, rule)
  for rule, names in _RULES.items()
  for name in names.split()
  if KERAS_3
}


@functools.lru_cache(maxsize=None)
def subclass_for(cls: type) -> Any:
  """Returns the subclass for one of Keras's classes or a user's, if any."""
  stock = next((base for base in cls.__mro__ if base in SUBCLASSES), None)
  if stock is None or issubclass(cls, Keras2Layer):
    return None
  if cls is stock:
    return SUBCLASSES[stock]
  if not is_users(cls.__module__):
    return None
  # The user's methods come first, and their `super()` then finds ours.
  members = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
  subclass = type(cls.__name__, (cls, SUBCLASSES[stock]), members)
  names = keras_internals.module("saving.object_registration")
  names.GLOBAL_CUSTOM_NAMES[subclass] = keras.utils.get_registered_name(cls)
  return subclass


def stock_class(layer: Layer) -> Any:
  """Returns a layer's class, or Keras's own if it is one of `SUBCLASSES`."""
  return vars(type(layer)).get("stock_class", type(layer))
