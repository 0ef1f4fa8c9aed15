"""`ipu.op_util`: helpers that the SDK's operations share."""

from __future__ import annotations

from typing import Callable

import tensorflow as tf

_ACTIVATION_MODULES = (
  "tensorflow.python.keras.activations",
  "tensorflow.python.ops.math_ops",
)


def get_activation_name(identifier: str | Callable[..., tf.Tensor]) -> str:
  """Returns the name of an activation that is given by name or as a function.

  Like the SDK's, it does not know the functions of `keras.activations`.
  """
  if isinstance(identifier, str):
    return identifier
  if getattr(identifier, "__module__", None) not in _ACTIVATION_MODULES:
    raise TypeError(f"Unrecognized function {identifier!r}. Give its name.")
  return identifier.__name__
