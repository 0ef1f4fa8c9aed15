"""The rules for group, instance and layer normalization."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Layer
from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.migration.stock import calls, masks
from ipu_tensorflow_addons.migration.stock.calls import Rewrite, Source
from ipu_tensorflow_addons.migration.stock.masks import Tensor

ops = keras.ops
_SETTINGS = ("center", "scale", "epsilon")


def _sources(old: Layer, arrange: Any) -> list[Source]:
  return [Source(w, arrange) for w in (old.gamma, old.beta) if w is not None]


def layer_norm(
  rewrite: Rewrite, inputs: Tensor, mask: Tensor | None = None, **_: Any
) -> Tensor:
  old, mask = rewrite.layer, masks.of(inputs, mask)
  axes = tf.nest.flatten(old.axis)
  if mask is not None and (mask.ndim > axes[0] or not old.epsilon):
    raise calls.NoStockEqual(
      "Keras's layer norm cannot leave masked places out of its statistics."
    )
  sizes = [inputs.shape[axis] for axis in axes]
  layer = rewrite.stock(
    keras.layers.LayerNormalization,
    # Ours applies its flattened weights in the order of the sorted axes.
    *_sources(old, lambda values: np.reshape(values, sizes)),
    axis=-1 if axes == [inputs.ndim - 1] else axes,
    **calls.settings(old, *_SETTINGS),
    **calls.penalties(old, "gamma", "beta"),
  )
  # Ours gives `beta` at a masked place, as stock's does for zeros.
  return layer(masks.zeroed_and_attached(rewrite, inputs, mask))


def group_norm(
  rewrite: Rewrite, inputs: Tensor, mask: Tensor | None = None, **_: Any
) -> Tensor:
  old, mask = rewrite.layer, masks.of(inputs, mask)
  if mask is not None:
    return _masked_group_norm(rewrite, inputs, mask)
  axis = -1 if old.channels_axis == inputs.ndim - 1 else old.channels_axis
  # Keras's groups are runs of neighbouring channels.
  order = np.argsort(_group_of_each_channel(old), kind="stable")
  layer = rewrite.stock(
    keras.layers.GroupNormalization,
    *_sources(old, lambda values: np.asarray(values)[order]),
    axis=axis,
    autocast=False,
    **calls.settings(old, "groups", *_SETTINGS),
    **calls.penalties(old),
  )
  if np.array_equal(order, np.arange(old.channels)):
    return layer(inputs)
  rewrite.note("Its channels are put in the order of their groups, and back.")
  outputs = layer(ops.take(inputs, order.astype("int32"), axis))
  return ops.take(outputs, np.argsort(order).astype("int32"), axis)


def steps_for(
  rewrite: Rewrite, inputs: Tensor, mask: Tensor | None = None, **_: Any
) -> Tensor:
  """Returns the input for the copy of a TimeDistributed layer.

  A norm of ours in it gives `beta` at a masked step, as stock's does for zeros.
  """
  inner, mask = rewrite.layer.layer, masks.of(inputs, mask)
  norms = [
    x
    for x in inner._flatten_layers()
    if isinstance(x, layers.GroupNormalization)
  ]
  if mask is None or not norms:
    return inputs
  if norms[0] is not inner or mask.ndim != 2 or not inner.epsilon:
    raise calls.NoStockEqual(
      "Keras's norm inside it cannot leave masked places out."
    )
  return masks.zeroed_and_attached(rewrite, inputs, mask)


def _group_of_each_channel(old: Layer) -> np.ndarray:
  channels = np.arange(old.channels)
  if old.strided_channel_grouping:
    return channels % old.groups
  return channels // (old.channels // old.groups)


def _masked_group_norm(
  rewrite: Rewrite, inputs: Tensor, mask: Tensor
) -> Tensor:
  """Spells the norm out, since Keras's would count the masked places."""
  old = rewrite.layer
  if old.channels_axis != inputs.ndim - 1 or mask.ndim != inputs.ndim - 1:
    raise calls.NoStockEqual(
      "Keras's group norm cannot leave masked places out of its statistics."
    )
  groups = _group_of_each_channel(old)
  wide = "float64" if old.compute_dtype == "float64" else "float32"
  is_same_group = np.equal.outer(groups, groups).astype(wide)
  places = list(range(1, inputs.ndim - 1))
  x = masks.zeroed(calls.as_dtype(inputs, wide), mask)

  def group_sum(values: Tensor) -> Tensor:
    return ops.matmul(ops.sum(values, places, keepdims=True), is_same_group)

  count = ops.maximum(group_sum(masks.zeroed(ops.ones_like(x), mask)), 1.0)
  centred = masks.zeroed(x - group_sum(x) / count, mask)
  variance = group_sum(ops.square(centred)) / count
  # Out of training, and with its first statistics, this only scales and shifts.
  scale_and_shift = rewrite.stock(
    keras.layers.BatchNormalization,
    old.gamma,
    old.beta,
    epsilon=0.0,
    **calls.settings(old, "center", "scale"),
  )
  rewrite.note("Operations take its statistics, which leave out the padding.")
  standardized = centred * ops.rsqrt(variance + old.epsilon)
  return scale_and_shift(standardized, mask=mask, training=False)
