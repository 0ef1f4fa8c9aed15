"""Keras 2.6's use of stock optimizers and loss scaling, on either Keras."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.keras import optimizers

keras = tf.keras


def test_stock_optimizers():
  from keras.optimizer_v2 import gradient_descent

  weight, optimizer = tf.Variable(0.0), gradient_descent.SGD(lr=4, decay=1.0)
  optimizer.minimize(lambda: 1 * weight, [weight])
  optimizer._set_hyper("learning_rate", 2.0)
  optimizer.minimize(lambda: 1 * weight, [weight])
  assert (weight.numpy(), optimizer.lr.numpy()) == (-5, 2)


@pytest.mark.parametrize(
  ("name", "arguments", "expected"),
  [
    ("SGD", (0.1, 0.9), [2.08, 3.6172]),
    ("SGD", (0.1, 0.9, True), [2.5552, 3.6496458]),
    ("Adadelta", (100.0, 0.5), [1.0959675, 1.2113503]),
    ("Adamax", (0.1,), [1.1395223, 1.2782722]),
    ("Ftrl", (0.1,), [1.0911058, 1.194997]),
    ("RMSprop", (0.1, 0.9, 0.5), [1.6842384, 2.2992606]),
    ("RMSprop", (0.1,), [1.5497911, 1.8301601]),
  ],
)
def test_the_rows_that_a_batch_lacks_are_treated_as_in_keras_2_6(
  name, arguments, expected
):
  classes = keras.optimizers
  if not KERAS_3:
    classes = getattr(classes, "legacy", classes)
  table = keras.layers.Embedding(3, 1, "ones")
  model = keras.Sequential([keras.Input((2,), dtype="int32"), table])
  model.compile(getattr(classes, name)(*arguments), "mse")
  for row in (0, 1, 1, 1, 1, 0):
    model.train_on_batch(np.int32([[row, row]]), np.full((1, 2, 1), 3.0))
  np.testing.assert_allclose(table.get_weights()[0][:, 0], [*expected, 1], 1e-5)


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


def test_loss_scaling_passes_on_that_gradients_are_aggregated():
  def double(grads_and_vars):
    return [(2 * grad, var) for grad, var in grads_and_vars]

  weight = tf.Variable(0.0)
  optimizer = keras.mixed_precision.LossScaleOptimizer(
    optimizers.SGDIpuOptimizer(1.0, gradient_aggregator=double), False, 1
  )
  optimizer.apply_gradients(
    [(tf.constant(1.0), weight)], experimental_aggregate_gradients=False
  )
  assert weight.numpy() == -1


@pytest.mark.parametrize("is_ours", [False, True])
def test_an_optimizer_may_be_made_outside_the_strategy(is_ours):
  cls = optimizers.SGDIpuOptimizer if is_ours else keras.optimizers.SGD
  optimizer, x = cls(0.1, 0.5), np.ones((2, 1), "float32")
  with fixtures.strategy().scope():
    dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
    model = keras.Sequential([keras.Input((1,)), dense])
    model.compile(optimizer, "mse")
    model.fit(x, 0 * x, batch_size=1)
  # The steps are 0.2, and then 0.16 and half of 0.2.
  np.testing.assert_allclose(dense.get_weights()[0], [[0.54]], 1e-6)
