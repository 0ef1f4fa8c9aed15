"""The classes of TensorFlow 1's `tf.layers`, which Keras 3 does not have."""

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons.compat import KERAS_3

if KERAS_3:
  from keras.src.backend.common import global_state

  # TensorFlow keeps a private copy for its own use.
  from tensorflow.python.keras.layers.legacy_rnn import rnn_cell_impl
  from tensorflow.python.keras.legacy_tf_layers import base

  _Base, LSTMStateTuple = base.Layer, rnn_cell_impl.LSTMStateTuple
else:
  _Base = tf.compat.v1.layers.Layer
  LSTMStateTuple = tf.compat.v1.nn.rnn_cell.LSTMStateTuple


class Layer(_Base):  # type: ignore[misc, valid-type]
  """A layer whose variables come from `get_variable`."""

  def __call__(self, *args: Any, **kwargs: Any) -> Any:
    if KERAS_3 and global_state.get_global_attribute("current_call_ctx"):
      raise NotImplementedError(
        f"Keras 3 cannot train the variables of v1's {type(self).__name__}. In "
        "a Keras model, use ipu_tensorflow_addons.keras.layers."
      )
    return super().__call__(*args, **kwargs)
