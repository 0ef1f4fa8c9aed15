"""What an optimizer is given in `fit`, and the wrapper that accumulates."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.testing import marks

keras = tf.keras
SGD = keras.optimizers.SGD
Accumulating = keras.ipu.optimizers.GradientAccumulationOptimizer
X = np.arange(1, 9, dtype=np.float32).reshape(8, 1)


def train(optimizer, replicas=2, prepare=None, dtype="float32"):
  """Returns the weight of the loss `w * x`, from 0, for x = 1 to 8."""
  with fixtures.strategy(replicas).scope():
    dense = keras.layers.Dense(
      1, use_bias=False, kernel_initializer="zeros", dtype=dtype
    )
    model = keras.Sequential([keras.Input((1,)), dense])
    model.compile(optimizer(), lambda _, y: y, steps_per_execution=4)
  if prepare:
    prepare(model)
  model.fit(X, X, batch_size=1, shuffle=False, verbose=0)
  return dense.get_weights()[0].item()


def test_an_aggregator_replaces_the_sum():
  def mean_square(pairs):
    return [
      (fixtures.ipu.cross_replica_ops.cross_replica_mean(g**2), v)
      for g, v in pairs
    ]

  assert (
    train(lambda: SGD(1.0, gradient_aggregator=mean_square))
    == -(X**2).sum() / 2
  )
  # With no exchange, the host sees the first replica's weight.
  assert train(lambda: SGD(1.0, gradient_aggregator=list)) == -X[::2].sum()


def test_fit_asks_the_optimizer_for_dense_gradients():
  class Doubling(SGD):
    def get_gradients(self, loss, params):
      return super().get_gradients(2 * loss, params)

  assert train(lambda: Doubling(1.0)) == -72
  with fixtures.strategy().scope():
    model = keras.Sequential(
      [keras.layers.Embedding(2, 1, embeddings_initializer="zeros")]
    )
    halve = [lambda pairs: [(g / 2, v) for g, v in pairs]]
    model.compile(SGD(1.0, gradient_transformers=halve), lambda _, y: y)
  model.fit(np.ones(1, np.int32), np.ones(1), batch_size=1, verbose=0)
  assert model.get_weights()[0].tolist() == [[0], [-0.5]]


def test_an_overridden_minimize_is_never_called():
  class Own(SGD):
    def minimize(self, *args, **kwargs):
      raise AssertionError

  if KERAS_3:
    with pytest.raises(NotImplementedError, match="never calls"):
      train(lambda: Own(1.0))
  else:
    assert train(lambda: Own(1.0)) == -36


@pytest.mark.skipif(not KERAS_3, reason="Keras 2.6 has no `use_ema`")
def test_the_average_of_the_weights_is_kept_as_on_the_host():
  optimizer = SGD(1.0, use_ema=True, ema_momentum=0.5)
  stock = keras.Sequential(
    [keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")]
  )
  stock.compile(optimizer, lambda _, y: y)
  stock.fit(X, X, batch_size=1, shuffle=False, verbose=0)
  found = train(lambda: SGD.from_config(optimizer.get_config()), replicas=1)
  assert found == pytest.approx(stock.get_weights()[0].item()) and found > -36


def test_a_custom_loop_clips_after_the_sum():
  strategy = fixtures.strategy(2)
  with strategy.scope():
    w, optimizer = tf.Variable(0.0), SGD(1.0, clipvalue=3.0)
  strategy.run(
    tf.function(lambda: optimizer.apply_gradients([(tf.constant(2.0), w)]))
  )
  assert w.numpy() == -3


@marks.exhaustive
@pytest.mark.parametrize("wraps", [False, True])
def test_the_wrapper_transforms_before_it_accumulates(wraps):
  def square(pairs):
    return [(g**2, v) for g, v in pairs]

  found = train(
    lambda: SGD(1.0, gradient_transformers=[square]),
    prepare=lambda model: model.set_gradient_accumulation_options(
      2, "sum", wraps
    ),
  )
  assert found == -(X.reshape(-1, 2 if wraps else 4).sum(1) ** 2).sum()


@marks.exhaustive
def test_the_optimizer_gets_the_accumulators_dtype():
  seen = []

  class Watching(SGD):
    def apply_gradients(self, pairs):
      seen.extend(g.dtype for g, _ in pairs)
      return super().apply_gradients(
        [(tf.cast(g, v.dtype), v) for g, v in pairs]
      )

  def accumulate(model):
    model.set_gradient_accumulation_options(2, dtype=lambda weight: tf.float32)

  assert train(lambda: Watching(1.0), 1, accumulate, "float16") == -36
  assert seen == [tf.float32]


def test_the_wrapper_in_fit():
  assert train(lambda: Accumulating(SGD(1.0, momentum=0.5), 2)) == -(10 + 31)
  with pytest.raises(tf.errors.FailedPreconditionError, match="evenly divides"):
    train(lambda: Accumulating(SGD(1.0), 3))


def test_the_wrapper_passes_on_hyperparameters_and_has_a_config():
  inner = SGD(0.5, momentum=0.25, clipnorm=1.0)
  assert Accumulating(inner, 1) is inner
  wrapper = Accumulating(inner, 3, offload_weight_update_variables=True)
  assert inner.clipnorm is None and "momentum" in dir(wrapper)
  wrapper.lr = 0.125
  assert (float(inner.learning_rate), float(wrapper.momentum)) == (0.125, 0.25)
  config = Accumulating.from_config(wrapper.get_config()).get_config()
  assert config["num_mini_batches"] == 3
  assert config["offload_weight_update_variables"] == "THREESTATE_ON"
  assert config["inner_optimizer_config"]["learning_rate"] == 0.125
  with pytest.raises(ValueError, match="must contain"):
    Accumulating.from_config({})
