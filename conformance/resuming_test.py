"""Ways of saving and resuming that the table's rows do not cover."""

import json

import numpy as np
import pytest
import tensorflow as tf

from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.keras import layers, optimizers
from ipu_tensorflow_addons.testing import arrays, marks

X, Y = arrays.normal(4, 5, 3), arrays.normal(4, 2, seed=1)


def trained(*parts, optimizer=None):
  model = tf.keras.Sequential(list(parts))
  optimizer = optimizer or optimizers.AdamIpuOptimizer(0.1)
  model.compile(optimizer, tf.keras.losses.MeanSquaredError())
  model.train_on_batch(X, Y)
  return model


def small_model(**arguments):
  flatten, dense = tf.keras.layers.Flatten(), tf.keras.layers.Dense(2)
  return trained(tf.keras.Input((5, 3)), flatten, dense, **arguments)


def reloaded(model, path):
  model.save(path)
  return tf.keras.models.load_model(path)


def test_saving_again_before_training(tmp_path):
  model = small_model()
  copy = reloaded(reloaded(model, tmp_path / "a.h5"), tmp_path / "b.h5")
  for each in (model, copy):
    each.train_on_batch(X, Y)
  np.testing.assert_array_equal(copy.get_weights()[0], model.get_weights()[0])


def test_saving_before_the_first_step(tmp_path):
  model = small_model()
  model.compile(optimizers.AdamIpuOptimizer(0.1), model.loss)
  copy = reloaded(model, tmp_path / "a.h5")
  for each in (model, copy):
    each.train_on_batch(X, Y)
  np.testing.assert_array_equal(copy.get_weights()[0], model.get_weights()[0])


def test_a_wrapped_layer_is_not_taken_for_the_stock_one(tmp_path):
  wrapper = tf.keras.layers.TimeDistributed(layers.LayerNormalization())
  model = tf.keras.Sequential([tf.keras.Input((5, 3)), wrapper])
  (copy,) = reloaded(model, tmp_path / "a.h5").layers
  assert type(copy.layer) is layers.LayerNormalization


def test_weights_keep_a_changed_rate(tmp_path):
  path = str(tmp_path / ("a.weights.h5" if KERAS_3 else "a"))
  model, fresh = small_model(), small_model()
  model.optimizer.learning_rate = 0.5
  model.save_weights(path)
  fresh.load_weights(path)
  assert float(fresh.optimizer.learning_rate) == 0.5


@marks.exhaustive
def test_a_stateful_model_with_tensorflows_own_functions(tmp_path):
  model = trained(
    layers.GRU(
      2,
      stateful=True,
      batch_input_shape=X.shape,
      kernel_initializer=tf.random_normal_initializer(),
    ),
    layers.SerialDense(2, 1, "kernel_rows", tf.nn.softplus),
    layers.Dense(
      2, activation=tf.nn.gelu, bias_initializer=tf.ones_initializer()
    ),
  )
  model.layers[0].reset_states()
  np.testing.assert_array_equal(reloaded(model, tmp_path / "a.h5")(X), model(X))


def test_arrays_and_regularizers_in_a_config():
  layer = layers.LayerNorm(
    gamma_initializer=tf.keras.initializers.Constant(np.arange(3.0)),
    activity_regularizer="l2",
  )
  copy = layers.LayerNorm.from_config(
    json.loads(json.dumps(layer.get_config()))
  )
  copy(X)
  assert (copy.get_weights()[0].tolist(), len(copy.losses)) == ([0, 1, 2], 1)


@pytest.mark.parametrize(
  ("make", "name"),
  [
    (lambda: optimizers.AdamIpuOptimizer(-1), "learning_rate"),
    (lambda: optimizers.AdamIpuOptimizer(epsilon=-1), "epsilon"),
    (lambda: optimizers.AdamIpuOptimizer(m_dtype=tf.int32), "m_dtype"),
    (
      lambda: optimizers.LAMBIpuOptimizer(weight_norm_clip=-1),
      "weight_norm_clip",
    ),
    (
      lambda: layers.SerialDense(3, 1.5, "kernel_rows")(X),
      "serialization_factor",
    ),
    (lambda: layers.LSTM(2, partials_dtype=tf.int32), "partials_dtype"),
    (lambda: layers.LSTM(2, options="x"), "options"),
    (lambda: layers.LayerNorm(epsilon=None), "epsilon"),
    (lambda: layers.Dense(2, kernel_format=7), "kernel_format"),
    (lambda: layers.CTCLoss(1.5), "blank_index"),
    (lambda: layers.ConvertToF8()(X, 300), "metadata"),
  ],
)
def test_an_argument_that_no_config_should_hold_is_named(make, name):
  with pytest.raises(ValueError, match=f"`{name}`"):
    make()
