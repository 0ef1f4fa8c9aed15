"""Keras 2.6's spellings. On 2.6 itself, this checks that they are right."""

import random

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures  # noqa: F401
from ipu_tensorflow_addons.compat import KERAS_3

keras = tf.keras
X = np.ones((2, 3), np.float32)


def small_model():
  inputs = keras.layers.Input(3)
  model = keras.Model(inputs, keras.layers.Dense(1, name="head")(inputs))
  model.compile("adam", keras.losses.MeanSquaredError())
  return model


def test_weights_are_named_for_their_layers():
  assert [weight.name for weight in small_model().weights] == [
    "head/kernel:0",
    "head/bias:0",
  ]


@pytest.mark.parametrize("only_weights", [False, True])
@pytest.mark.parametrize("name", ["saved", "saved.h5"])
def test_checkpoints_take_any_path(tmp_path, name, only_weights):
  model, path = small_model(), str(tmp_path / name)
  callback = keras.callbacks.ModelCheckpoint(
    path, save_weights_only=only_weights
  )
  model.fit(X, X[:, :1], callbacks=[callback], verbose=0, workers=1)
  copy = small_model() if only_weights else keras.models.load_model(path)
  if only_weights:
    copy.load_weights(path)
  np.testing.assert_array_equal(copy(X), model(X))


def test_stock_optimizers():
  from keras.optimizer_v2 import gradient_descent

  weight, optimizer = tf.Variable(0.0), gradient_descent.SGD(lr=4, decay=1.0)
  optimizer.minimize(lambda: 1 * weight, [weight])
  optimizer._set_hyper("learning_rate", 2.0)
  optimizer.minimize(lambda: 1 * weight, [weight])
  assert (weight.numpy(), optimizer.lr.numpy()) == (-5, 2)


def test_loss_scaling_by_hand():
  weight = tf.Variable(3.0)
  optimizer = keras.mixed_precision.LossScaleOptimizer(
    keras.optimizers.SGD(0.25), dynamic=False, initial_scale=16
  )
  with tf.GradientTape() as tape:
    loss = optimizer.get_scaled_loss(weight**2)
  gradients = optimizer.get_unscaled_gradients(tape.gradient(loss, [weight]))
  optimizer.apply_gradients(zip(gradients, [weight]))
  assert [x.numpy() for x in (loss, gradients[0], weight)] == [144, 6, 1.5]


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


def test_loss_scaling_takes_positions_and_a_new_rate():
  weight = tf.Variable(0.0)
  optimizer = keras.mixed_precision.LossScaleOptimizer(
    keras.optimizers.SGD(1.0), False, 16
  )
  keras.backend.set_value(optimizer.lr, 0.5)
  optimizer.minimize(lambda: 1 * weight, [weight])
  assert (weight.numpy(), optimizer.loss_scale.numpy()) == (-0.5, 16)
  assert keras.backend.get_value(optimizer.lr) == 0.5
  assert optimizer.inner_optimizer._decayed_lr(tf.float32).numpy() == 0.5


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


def test_tensorflows_seed_repeats_weights_and_leaves_pythons_alone():
  weights = []
  for _ in range(2):
    state = random.getstate()
    tf.random.set_seed(5)
    assert random.getstate() == state
    weights.append(small_model().get_weights()[0])
  tf.random.set_seed(None)
  if KERAS_3 or tf.__version__.startswith("2.6."):  # Not the releases between.
    np.testing.assert_array_equal(*weights)
