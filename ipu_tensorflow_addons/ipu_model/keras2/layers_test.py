"""Layers written for Keras 2.6, on either Keras."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures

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


def test_a_loaded_layer_has_a_tensor_shape_too(tmp_path):
  inputs = keras.Input(3)
  assert inputs.shape.as_list() == [None, 3]
  keras.Model(inputs, Attribute()(inputs)).save(str(tmp_path / "saved"))
  model = keras.models.load_model(
    str(tmp_path / "saved"), {"Attribute": Attribute}
  )
  assert model.get_weights()[0].tolist() == [1, 1, 1]


def test_a_model_makes_a_variable_as_it_is_traced():
  class Own(keras.Model):
    def build(self, input_shape):
      self.scale = tf.Variable(tf.fill([3], 2.0))

    def call(self, x):
      return x * self.scale

  with fixtures.strategy().scope():
    np.testing.assert_array_equal(Own().predict(X, 2), 2 * X)


def test_a_layer_starts_from_given_weights():
  layer = keras.layers.Dense(2, weights=[X.T, np.array([1, 2])])
  assert np.array(layer(X)).tolist() == [[4, 5], [4, 5]]


def test_a_subclass_of_a_stock_layer_can_build_on_it():
  class Own(keras.layers.LayerNormalization):
    def build(self, input_shape):
      self.width = input_shape.as_list()[-1]
      super().build(input_shape)

  model = keras.Sequential([keras.Input(3), Own()])
  assert (model.layers[0].width, len(model.weights)) == (3, 2)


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
