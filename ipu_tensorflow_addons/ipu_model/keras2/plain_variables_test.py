"""A `tf.Variable` as a layer's attribute, on either Keras."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.keras import layers

keras = tf.keras
X = np.ones((2, 3), np.float32)


class Attribute(keras.layers.Layer):
  def build(self, input_shape):
    self.scale = tf.Variable(tf.ones(input_shape[1:].as_list()))

  def call(self, x):
    return x * self.scale


class Listed(keras.layers.Layer):
  def __init__(self):
    super().__init__()
    self.scales = [tf.Variable(tf.ones(3))]

  def call(self, x):
    return x * self.scales[0]


@pytest.mark.parametrize("layer", [Attribute, Listed])
def test_plain_variables_are_trained_and_saved(tmp_path, layer):
  with fixtures.strategy(2).scope():
    model = keras.Sequential([layer()])
    model.compile(keras.optimizers.SGD(0.375), "mse")
  model.fit(X, 0 * X, batch_size=1, verbose=0)  # Two gradients of 2 / 3.
  model.save_weights(str(tmp_path / "saved"))
  model.set_weights([np.zeros(3)])
  model.load_weights(str(tmp_path / "saved"))
  np.testing.assert_allclose(model(X), X / 2, rtol=1e-6)


@pytest.mark.parametrize("is_nested", [False, True])
def test_plain_variables_train_within_their_constraints(is_nested):
  def floor(weight):
    return tf.maximum(weight, 0.875)

  class Floored(keras.layers.Layer):
    def build(self, input_shape):
      self.scales = [tf.Variable(tf.ones(3), constraint=floor)]

    def call(self, x):
      return x * self.scales[0]

  class Own(keras.Model):
    def __init__(self):
      super().__init__()
      self.inner = Floored()

    def call(self, x):
      return self.inner(x)

  model = Own() if is_nested else keras.Sequential([Floored()])
  model(X)
  model.compile(keras.optimizers.SGD(1.0), "mse")
  model.train_on_batch(X, 0 * X)
  np.testing.assert_array_equal(model(X), 0.875 * X)


def test_a_subclass_of_one_of_our_layers_can_have_one():
  class Scaled(layers.Dense):
    def __init__(self):
      super().__init__(1)
      self.scale = tf.Variable(2.0)

  assert [float(weight.numpy()) for weight in Scaled().weights] == [2]


def test_our_recurrent_layers_states_are_not_weights():
  stateful, stateless = layers.LSTM(2, stateful=True), layers.LSTM(2)
  for layer in (stateful, stateless):
    layer.build((2, 4, 3))
  assert len(stateful.weights) == len(stateless.weights)


@pytest.mark.skipif(not KERAS_3, reason="Keras 2 counts them as weights")
def test_a_stock_layers_own_statistics_are_not_weights():
  layer = keras.layers.IntegerLookup(
    vocabulary=[7], idf_weights=[0.5], output_mode="tf_idf"
  )
  assert isinstance(layer.idf_weights, tf.Variable)
  assert layer.weights == []


@pytest.mark.skipif(not KERAS_3, reason="Keras 2 counts some as weights")
@pytest.mark.parametrize(
  "make",
  [
    lambda v: keras.layers.Lambda(lambda x, k: x * k, arguments={"k": v}),
    keras.layers.Rescaling,
    layers.Dropout,
    type("MyRescaling", (keras.layers.Rescaling,), {"__module__": "program"}),
  ],
)
def test_an_argument_of_a_librarys_layer_is_not_a_weight(make):
  layer = make(tf.Variable(0.5))
  assert layer.weights == []
  layer.temperature = tf.Variable(1.0)
  assert len(layer.weights) == 1
