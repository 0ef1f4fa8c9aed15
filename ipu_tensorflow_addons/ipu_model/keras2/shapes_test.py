"""The shapes that Keras 2.6 gives to programs, on either Keras."""

import numpy as np
import tensorflow as tf

from conformance import fixtures

keras = tf.keras
X = np.ones((2, 3), np.float32)


class Attribute(keras.layers.Layer):
  def build(self, input_shape):
    self.scale = tf.Variable(tf.ones(input_shape[1:].as_list()))

  def call(self, x):
    return x * self.scale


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


def test_a_subclass_of_a_stock_layer_can_build_on_it():
  class Own(keras.layers.LayerNormalization):
    def build(self, input_shape):
      self.width = input_shape.as_list()[-1]
      super().build(input_shape)

  model = keras.Sequential([keras.Input(3), Own()])
  assert (model.layers[0].width, len(model.weights)) == (3, 2)


def test_keras_still_takes_such_a_shape_for_a_tuple():
  x = keras.Input(3, batch_size=2)
  first = keras.layers.Lambda(lambda x: x[:, :1], output_shape=(1,))
  assert list(first.compute_output_shape(x.shape)) == [2, 1]
  assert first(x).shape.as_list() == [2, 1]


def test_the_shapes_of_a_model_are_plain_tuples():
  inputs = [keras.Input(3), keras.Input(())]
  model = keras.Model(inputs, keras.layers.Dense(2)(inputs[0]))
  tf.nest.assert_same_structure(model.output_shape, (None, 2))
  tf.nest.assert_same_structure(model.input_shape, [(None, 3), (None,)])
