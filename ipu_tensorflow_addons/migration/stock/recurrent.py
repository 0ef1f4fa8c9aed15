"""The rule for the LSTM and the GRU, whose weights Keras lays out as we do."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from ipu_tensorflow_addons._typing import Layer, Nest
from ipu_tensorflow_addons.compat.keras2 import changes
from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.migration.stock import (
  calls,
  masks,
  simple_layers,
)
from ipu_tensorflow_addons.migration.stock.calls import Rewrite
from ipu_tensorflow_addons.migration.stock.masks import Tensor

_SETTINGS = (
  "units",
  "use_bias",
  "dropout",
  "recurrent_dropout",
  "return_sequences",
  "return_state",
  "go_backwards",
  "stateful",
  "zero_output_for_mask",
)


def _activation(old: Layer, name: str) -> Any:
  if name == "hard_sigmoid":
    return changes.hard_sigmoid(old.dtype_policy.name)
  return name.replace("keras3_", "")


def _stock_layer(rewrite: Rewrite) -> Layer:
  old = rewrite.layer
  is_lstm = isinstance(old, layers.LSTM)
  return rewrite.stock(
    keras.layers.LSTM if is_lstm else keras.layers.GRU,
    old.kernel,
    old.recurrent_kernel,
    old.biases,
    activation=_activation(old, old.activation),
    recurrent_activation=_activation(old, old.recurrent_activation),
    # The default needs a QR decomposition, which is slow and lacks float16.
    recurrent_initializer="glorot_uniform",
    **calls.settings(
      old, *_SETTINGS, "unit_forget_bias" if is_lstm else "reset_after"
    ),
    **calls.penalties(old, "kernel", "recurrent", "bias"),
  )


def _swap_time_and_batch(x: Tensor) -> Tensor:
  return keras.ops.transpose(x, [1, 0, *range(2, x.ndim)])


def recurrent(
  rewrite: Rewrite,
  inputs: Nest,
  mask: Nest = None,
  training: bool | None = None,
  initial_state: Nest = None,
) -> Nest:
  old = rewrite.layer
  x, *state = tf.nest.flatten(inputs)
  mask = masks.of(x, tf.nest.flatten(mask)[0])
  if mask is not None and mask.ndim == 3:
    mask = keras.ops.squeeze(mask, 2)
  arguments: dict[str, Any] = simple_layers.training_of(training)
  if state or initial_state is not None:
    arguments["initial_state"] = state or tf.nest.flatten(initial_state)
  if old.time_major:
    x = _swap_time_and_batch(x)
  # Keras finds the inputs' own mask only if they are its one tensor.
  if mask is not None and (
    mask is not masks.of(x) or "initial_state" in arguments
  ):
    arguments["mask"] = _swap_time_and_batch(mask) if old.time_major else mask
  y, *state = tf.nest.flatten(_stock_layer(rewrite)(x, **arguments))
  if "initial_state" in arguments or old.stateful:
    y = masks.zeroed_before_any_step(old, y, arguments.get("mask", mask))
  if old.return_sequences:
    y = _swap_time_and_batch(y) if old.time_major else y
    # Whether Keras's layer hands the mask on depends on the release.
    y = masks.attached(rewrite, y, mask)
  return (y, *state) if old.return_state else y
