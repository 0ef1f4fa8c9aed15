"""The IPU model shows the back end an IPU wherever an SDK would."""

import sys
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from conformance.fixtures import ipu
from ipu_tensorflow_addons.backends.poplar import device, hints
from ipu_tensorflow_addons.compat import KERAS_3, models
from ipu_tensorflow_addons.keras import layers, optimizers

IPU = "/device:IPU:0"
X = np.float32([[1, 2, 4, 9]])
STANDARDIZED = (X - X.mean()) / np.sqrt(X.var() + 1e-3)


def in_strategy(function):
  return fixtures.strategy().run(tf.function(function, autograph=False))


def in_merge_call(function):
  return in_strategy(
    lambda: tf.distribute.get_replica_context().merge_call(lambda _: function())
  )


def on_host(function):
  return tf.function(function, autograph=False)()


def under_eager_scope(function):
  with ipu.scopes.ipu_scope(IPU):
    return on_host(function)


def under_device(function):
  with tf.device(IPU):
    return on_host(function)


def in_session(function, scope=ipu.scopes.ipu_scope):
  fixtures.strategy()
  with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    with scope(IPU):
      (result,) = ipu.ipu_compiler.compile(lambda: on_host(function))
    return session.run(result)


def in_session_under_device(function):
  return in_session(function, tf.device)


def outside_compilation(function):
  def program():
    with ipu.scopes.outside_compilation_scope():
      return on_host(function)

  return in_strategy(program)


def in_scope_of_strategy(function):
  with fixtures.strategy().scope():
    return on_host(function)


@pytest.mark.parametrize(
  "run, is_ipu",
  [
    (in_strategy, True),
    (in_merge_call, True),
    (under_eager_scope, True),
    (under_device, True),
    (in_session, True),
    (in_session_under_device, True),
    (outside_compilation, False),
    (on_host, False),
    (in_scope_of_strategy, False),
  ],
)
def test_which_kernel_runs(run, is_ipu):
  popnn = sys.modules["tensorflow.compiler.plugin.poplar.ops.gen_popnn_ops"]
  name = "popnn_group_norm_training"
  norm = layers.LayerNormalization(epsilon=1e-3, center=False, scale=False)
  with mock.patch.object(popnn, name, wraps=getattr(popnn, name)) as poplar:
    result = run(lambda: norm(tf.constant(X), training=True))
  assert poplar.called == is_ipu
  np.testing.assert_allclose(result, STANDARDIZED, atol=1e-5)


def test_where_an_sdk_refuses_outside_compilation():
  def enter():
    with ipu.scopes.outside_compilation_scope():
      return device.tracing_for_ipu()

  with pytest.raises(ValueError, match="only allowed in XLA context"):
    on_host(enter)
  with pytest.raises(ValueError, match="Illegal nesting"):
    outside_compilation(enter)


class MergeCallWrapper:
  """Reaches the inner optimizer's hooks as IPU Keras's wrappers do."""

  def __init__(self, inner):
    self.inner = inner

  def apply_gradients(self, pairs):
    def update(_):
      for gradient, weight in pairs:
        self.inner._resource_apply_dense(gradient, models.variable(weight))

    tf.distribute.get_replica_context().merge_call(update)


def loss_scale(inner):
  wrapper = tf.keras.mixed_precision.LossScaleOptimizer
  if KERAS_3:  # It unscales the gradients itself.
    return wrapper(inner, initial_scale=1.0)
  return wrapper(inner)


def accumulation(inner):
  return tf.keras.ipu.optimizers.GradientAccumulationOptimizer(inner, 1)


@pytest.mark.parametrize("wrap", [loss_scale, accumulation, MergeCallWrapper])
def test_a_wrapped_optimizer_is_outlined(wrap):
  strategy = fixtures.strategy()
  with strategy.scope():
    weight = (tf.keras.Variable if KERAS_3 else tf.Variable)(X)
    inner = optimizers.SGDIpuOptimizer(0.5, 0.9, outline_apply_gradients=True)
    optimizer = wrap(inner)
    (inner.build if KERAS_3 else inner._create_all_weights)([weight])

  def step():
    optimizer.apply_gradients([(tf.ones_like(X), weight)])

  with mock.patch.object(hints, "outlined", wraps=hints.outlined) as outlined:
    strategy.run(tf.function(step, autograph=False))
  assert outlined.called
  np.testing.assert_allclose(weight.numpy(), X - 0.5)
