"""Keras 2.6's use of stock optimizers and loss scaling, on either Keras."""

import tensorflow as tf

from conformance import fixtures  # noqa: F401
from ipu_tensorflow_addons.keras import optimizers

keras = tf.keras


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
