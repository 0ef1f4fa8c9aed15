"""The rules for the layers that one stock layer, or none, replaces."""

from __future__ import annotations

from typing import Any

import keras

from ipu_tensorflow_addons._typing import Layer, Nest
from ipu_tensorflow_addons.compat import serialization
from ipu_tensorflow_addons.migration.stock import calls
from ipu_tensorflow_addons.migration.stock.calls import Rewrite
from ipu_tensorflow_addons.migration.stock.masks import Tensor


def marker(rewrite: Rewrite, inputs: Nest, **_: Any) -> Nest:
  rewrite.note("It meant something only on an IPU.")
  return inputs


def stock_dense(rewrite: Rewrite, old: Layer, part: str = "") -> Layer:
  """Returns the stock layer for a dense layer, which may be part of another."""
  activation = old.activation
  if isinstance(activation, keras.Layer):
    activation = keras.layers.deserialize(keras.layers.serialize(activation))
  return rewrite.stock(
    keras.layers.Dense,
    old.kernel,
    old.bias,
    part=part,
    activation=activation
    if isinstance(activation, keras.Layer)
    else serialization.activation_config(activation),
    **calls.settings(old, "units", "use_bias", "trainable"),
    **calls.penalties(old, "kernel", "bias"),
  )


def dense(rewrite: Rewrite, inputs: Nest, **_: Any) -> Tensor:
  if hasattr(rewrite.layer, "kernel_data"):
    raise calls.NoStockEqual("Keras has no 8-bit floats of these formats.")
  return stock_dense(rewrite, rewrite.layer)(inputs)


def stock_dropout(
  rewrite: Rewrite, old: Layer, part: str = "", **arguments: Any
) -> Layer:
  """Returns the stock layer for a dropout, which may be part of another."""
  if old.seed is not None:
    rewrite.note("Its seed no longer gives the same mask on every call.")
  return rewrite.stock(
    keras.layers.Dropout,
    part=part,
    rate=serialization.plain(old.rate),
    noise_shape=serialization.plain(old.noise_shape),
    **arguments,
  )


def dropout(rewrite: Rewrite, inputs: Tensor, training: Any = None) -> Tensor:
  return stock_dropout(rewrite, rewrite.layer)(inputs, **training_of(training))


def training_of(training: bool | None) -> dict[str, bool]:
  """Returns the arguments that fix a call's mode, if the old call fixed it."""
  return {} if training is None else {"training": training}


def embedding(rewrite: Rewrite, inputs: Tensor, **_: Any) -> Tensor:
  old = rewrite.layer
  rewrite.note("An id outside the table no longer gives zeros.")
  layer = rewrite.stock(
    keras.layers.Embedding,
    old.embeddings,
    **calls.settings(old, "input_dim", "output_dim", "mask_zero"),
    **calls.penalties(old, "embeddings"),
  )
  return layer(inputs)
