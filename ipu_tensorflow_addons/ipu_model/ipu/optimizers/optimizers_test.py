"""The wrappers of TensorFlow 1 optimizers, on the loss `w * x`."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from conformance.fixtures import ipu

tf1, wrappers = tf.compat.v1, ipu.optimizers
SGD, Momentum = tf1.train.GradientDescentOptimizer, tf1.train.MomentumOptimizer


def train(optimizer, steps=4, replicas=1, dtype=tf.float32, scale=1.0):
  """Returns the weight, which starts at 0, and the global step."""
  fixtures.strategy(replicas)
  with fixtures.session() as session:
    data = tf.data.Dataset.from_tensor_slices(
      np.arange(1, 17, dtype="f") * scale
    )
    infeed = ipu.ipu_infeed_queue.IPUInfeedQueue(data)
    w = tf1.get_variable(
      "w", initializer=tf.zeros([], dtype), use_resource=True
    )
    step = tf1.get_variable(
      "step", initializer=0, trainable=False, use_resource=True
    )

    def body(x):
      return optimizer.minimize(w * tf.cast(x, dtype), step)

    program = fixtures.compiled(
      lambda: ipu.loops.repeat(steps, body, [], infeed)
    )
    session.run([infeed.initializer, tf1.global_variables_initializer()])
    assert all("buffer" not in v.name for v in tf1.global_variables())
    session.run(program)
    return session.run([w, step])


@pytest.mark.parametrize(
  ("optimizer", "replicas", "expected"),
  [
    (wrappers.GradientAccumulationOptimizerV2(SGD(1.0), 2), 1, [-10, 2]),
    (
      wrappers.GradientAccumulationOptimizerV2(
        SGD(1.0), 4, reduction_method="running_mean"
      ),
      1,
      [-2.5, 1],
    ),
    (
      wrappers.CrossReplicaGradientAccumulationOptimizerV2(SGD(1.0), 2),
      2,
      [-18, 2],
    ),
    (wrappers.GradientAccumulationOptimizer(SGD(1.0), 2), 1, [-10, 4]),
    # The groups' sums are 3 and 7, so the velocities are 3 and 8.5.
    (
      wrappers.GradientAccumulationOptimizer(Momentum(1.0, 0.5), 2),
      1,
      [-11.5, 4],
    ),
    # The groups' means over replicas are 5 and 13.
    (
      wrappers.CrossReplicaGradientAccumulationOptimizer(Momentum(1.0, 0.5), 2),
      2,
      [-20.5, 4],
    ),
    (
      wrappers.GradientAccumulationOptimizerV2(
        wrappers.MapGradientOptimizer(SGD(1.0), lambda g, v: g**2), 2
      ),
      1,
      [-30, 2],
    ),
    (wrappers.ShardedOptimizer(SGD(1.0)), 1, [-10, 4]),
  ],
)
def test_updates(optimizer, replicas, expected):
  assert train(optimizer, replicas=replicas) == pytest.approx(expected)


def test_the_optimizer_gets_the_accumulators_dtype():
  class Scaling(SGD):
    def apply_gradients(self, pairs, *args):
      return super().apply_gradients(
        [(tf.cast(g / 1e4, v.dtype.base_dtype), v) for g, v in pairs], *args
      )

  optimizer = wrappers.GradientAccumulationOptimizerV2(
    Scaling(1.0), 4, dtype=tf.float32
  )
  assert train(optimizer, dtype=tf.float16, scale=12000) == [-12, 1]


@pytest.mark.parametrize(
  ("optimizer", "replicas", "words"),
  [
    (
      wrappers.GradientAccumulationOptimizerV2(SGD(1.0), 3),
      1,
      "evenly divides",
    ),
    (
      wrappers.GradientAccumulationOptimizer(tf1.train.AdamOptimizer(), 2),
      1,
      "use `GradientAccumulationOptimizerV2`",
    ),
    (
      wrappers.GradientAccumulationOptimizer(
        Momentum(1.0, 0.5, use_nesterov=True), 2
      ),
      1,
      "Nesterov is not",
    ),
    (
      wrappers.GradientAccumulationOptimizer(Momentum(1.0, 0.5), 2),
      2,
      "cross-replica",
    ),
  ],
)
def test_refusals_at_run(optimizer, replicas, words):
  with pytest.raises(tf.errors.FailedPreconditionError, match=words):
    train(optimizer, replicas=replicas)


def test_refusals_of_arguments():
  with pytest.raises(ValueError, match="to wrap V2 optimizers"):
    wrappers.CrossReplicaOptimizer(tf.keras.optimizers.SGD())
  with pytest.raises(ValueError, match="must be a positive number"):
    wrappers.GradientAccumulationOptimizer(SGD(1.0), 0)
  with pytest.raises(ValueError, match="optimizer state must be offloaded"):
    wrappers.GradientAccumulationOptimizerV2(SGD(1.0), 2, False, True)
  assert wrappers.ShardedOptimizer(SGD(1.0)).get_name() == "GradientDescent"
