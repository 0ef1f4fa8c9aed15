"""The classes of TensorFlow 1's `tf.layers`, which Keras 3 does not have."""

import tensorflow as tf

from ipu_tensorflow_addons.compat import KERAS_3

if KERAS_3:
  # TensorFlow keeps a private copy for its own use.
  from tensorflow.python.keras.layers.legacy_rnn import rnn_cell_impl
  from tensorflow.python.keras.legacy_tf_layers import base

  Layer, LSTMStateTuple = base.Layer, rnn_cell_impl.LSTMStateTuple
else:
  Layer = tf.compat.v1.layers.Layer
  LSTMStateTuple = tf.compat.v1.nn.rnn_cell.LSTMStateTuple
