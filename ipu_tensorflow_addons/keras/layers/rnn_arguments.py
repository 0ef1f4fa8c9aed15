"""Checks the arguments that the LSTM and GRU layers share."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Activation
from ipu_tensorflow_addons.ops import checks, recurrent

# Each is also an attribute of the layer, and a key of its config.
NAMES = (
  "units",
  "activation",
  "recurrent_activation",
  "use_bias",
  "kernel_initializer",
  "recurrent_initializer",
  "bias_initializer",
  "kernel_regularizer",
  "recurrent_regularizer",
  "bias_regularizer",
  "kernel_constraint",
  "recurrent_constraint",
  "bias_constraint",
  "activity_regularizer",
  "dropout",
  "dropout_seed",
  "recurrent_dropout",
  "implementation",
  "return_sequences",
  "return_state",
  "go_backwards",
  "stateful",
  "unroll",
  "partials_dtype",
  "seed",
  "time_major",
  "options",
  "options_bwd",
)


def checked(kind: str, name: str, value: Any) -> Any:
  """Returns an argument in the form in which a layer keeps it.

  Args:
    kind: "LSTM" or "GRU", for error messages.
    name: One of `NAMES`.
    value: What was passed to the constructor, or assigned to the attribute.

  Raises:
    ValueError, TypeError: If the layer does not support the value.
  """
  if name.endswith("regularizer"):
    return keras.regularizers.get(value)
  if name.endswith("constraint"):
    return keras.constraints.get(value)
  if name.endswith("activation"):
    return _activation_name(kind, name, value)
  if name == "units":
    return checks.positive_integer(name, value)
  if name == "partials_dtype":
    return tf.as_dtype(value)
  if name == "implementation" and value not in (1, 2):
    raise _unsupported(kind, f"implementation={value}. Use 1 or 2")
  if name.endswith("dropout") and not 0 <= value < 1:
    raise ValueError(f"`{name}` must be in [0, 1), but was {value}.")
  return value


def _activation_name(kind: str, argument: str, activation: Activation) -> str:
  name = recurrent.activation_name(activation)
  role = "an activation"
  choices = list(recurrent.ACTIVATIONS)
  if argument == "recurrent_activation":
    role = "a recurrent activation"
    choices.remove("relu")
  if name not in choices:
    raise _unsupported(kind, f"'{name}' as {role}. Use one of {choices}")
  return name


def _unsupported(kind: str, what: str) -> ValueError:
  return ValueError(f"IPU custom {kind} layer does not support {what}.")
