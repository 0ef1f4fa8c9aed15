"""Lets TensorFlow's functions take a Keras 3 functional model's tensors.

As in Keras 2, each such call becomes a layer of the model.
"""

from __future__ import annotations

from typing import Any, Callable, Sequence

import keras
import tensorflow as tf

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import (
  KERAS_3,
  op_layer,
  patching,
  tf_internals,
)


@patching.changes("tf_internals.dispatch.GlobalOpDispatcher", when=KERAS_3)
def turn_calls_into_layers() -> None:
  """Keras 2 lets TensorFlow's functions take a functional model's tensors."""

  # TensorFlow offers it each call whose arguments a function has refused.
  class Dispatcher(tf_internals.dispatch.GlobalOpDispatcher):
    def handle(
      self, op: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> _typing.Nest:
      leaves = tf.nest.flatten([args, kwargs])
      if not any(isinstance(x, keras.KerasTensor) for x in leaves):
        return self.NOT_SUPPORTED
      return op_layer.call_as_layer(op, args, kwargs)

  Dispatcher().register()
