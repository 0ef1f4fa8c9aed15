"""The classes of TensorFlow 1's `tf.layers`, which Keras 3 does not have."""

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, tf_internals

if KERAS_3:  # TensorFlow keeps a private copy for its own use.
  _Base = tf_internals.legacy_tf_layers.Layer
  LSTMStateTuple = tf_internals.legacy_rnn_cells.LSTMStateTuple
else:
  _Base = tf.compat.v1.layers.Layer
  LSTMStateTuple = tf.compat.v1.nn.rnn_cell.LSTMStateTuple


def _is_inside_a_keras3_layer() -> bool:
  if not KERAS_3:
    return False
  global_state = keras_internals.module("backend.common.global_state")
  return bool(global_state.get_global_attribute("current_call_ctx"))


class Layer(_Base):  # type: ignore[misc, valid-type]
  """A layer whose variables come from `get_variable`."""

  def __call__(self, *args: Any, **kwargs: Any) -> Any:
    if _is_inside_a_keras3_layer():
      raise NotImplementedError(
        f"Keras 3 cannot train the variables of v1's {type(self).__name__}. In "
        "a Keras model, use ipu_tensorflow_addons.keras.layers."
      )
    return super().__call__(*args, **kwargs)
