"""Names of TensorFlow and Keras 2.6 that have moved or gone, on any stack."""

import numpy as np
import tensorflow as tf

from conformance import fixtures  # noqa: F401

keras = tf.keras
X = np.ones((2, 3), np.float32)


def test_moved_modules_and_methods():
  from tensorflow.python.training import training_ops
  from tensorflow.python.training.tracking import base

  weight = tf.Variable(1.0)
  training_ops.resource_apply_gradient_descent(weight.handle, 0.5, 4.0)
  assert weight.numpy() == -1 and isinstance(weight, base.Trackable)
  assert tf.compat.v1.nn.rnn_cell.LSTMStateTuple(1, 2).h == 2
  rescale = keras.layers.experimental.preprocessing.Rescaling(
    2, batch_input_shape=(2, 3)
  )
  model = keras.Sequential([rescale])
  model.reset_states()
  assert model(X).numpy().sum() == 12
  assert keras.layers.Layer().add_weight("w", (2,)).shape == (2,)


def test_removed_names():
  import keras as plain
  import tensorflow.compat.v1 as tf1
  from tensorflow.keras.layers.experimental import preprocessing

  assert preprocessing.Rescaling and tf1.keras.ipu is keras.ipu
  assert plain.backend.mean(keras.losses.mean_squared_error(X, 3 * X)) == 4
  assert keras.experimental.CosineDecay(1.0, 4)(0) == 1
  assert keras.layers.BatchNormalization(fused=False)
  dropout = keras.layers.Dropout(0.5, (None, 1))
  assert np.array(dropout._get_noise_shape(tf.constant(X))).tolist() == [2, 1]


def test_reset_states_reaches_a_programs_own_layer():
  class Own(keras.layers.Layer):
    stateful, was_reset = True, False

    def call(self, x):
      return x

    def reset_states(self):
      self.was_reset = True

  model = keras.Sequential([keras.Input(3), Own()])
  model.reset_states()
  assert model.layers[0].was_reset
