"""Keras 2.6's arguments for inputs, layers and weights, on either Keras."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures  # noqa: F401
from ipu_tensorflow_addons.keras import layers

keras = tf.keras
X = np.ones((2, 3), np.float32)


def test_a_first_layer_gives_the_input_its_batch_size_and_dtype():
  for arguments in (
    {"batch_input_shape": (2, 3)},
    {"input_shape": (3,), "batch_size": 2},
  ):
    layer = keras.layers.Dense(1, dtype="float64", **arguments)
    (x,) = keras.Sequential([layer]).inputs
    assert (list(x.shape), tf.as_dtype(x.dtype)) == ([2, 3], tf.float64)


def test_arguments_come_in_keras_2s_order():
  x = keras.Input(3, 2, None, "int32")
  assert (list(x.shape), tf.as_dtype(x.dtype)) == ([2, 3], tf.int32)
  layer = keras.layers.Layer()
  layer.add_weight("w", (2,), "float32", "ones", keras.regularizers.L1(3))
  layer.add_weight("frozen", (2,), "float32", "ones", None, False)
  assert (len(layer.trainable_weights), float(sum(layer.losses))) == (1, 6)


def test_a_layer_starts_from_given_weights():
  layer = keras.layers.Dense(2, weights=[X.T, np.array([1, 2])])
  assert np.array(layer(X)).tolist() == [[4, 5], [4, 5]]


def test_a_layer_inside_a_model_starts_from_given_weights():
  class Own(keras.Model):
    def __init__(self):
      super().__init__()
      self.dense = keras.layers.Dense(2, weights=[X.T, np.array([1, 2])])

    def call(self, x):
      return self.dense(x)

  model = Own()
  model(X)
  assert [w.tolist() for w in model.get_weights()] == [X.T.tolist(), [1, 2]]


def test_our_layers_give_the_input_its_batch_size_too():
  model = keras.Sequential([layers.Dense(1, batch_input_shape=(2, 3))])
  assert list(model.inputs[0].shape) == [2, 3]


@pytest.mark.parametrize("dense", [keras.layers.Dense, layers.Dense])
def test_too_few_initial_weights_are_refused(dense):
  with pytest.raises(ValueError, match="weights"):
    dense(2, weights=[X.T])(X)
