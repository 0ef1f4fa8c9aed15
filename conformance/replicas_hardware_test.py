"""Replicas and the operations between them, with one on each IPU."""

import numpy as np
import tensorflow as tf
from tensorflow.python import ipu
from tensorflow.python.ipu import test_utils

from ipu_tensorflow_addons.keras import layers, optimizers
from ipu_tensorflow_addons.testing import arrays, device, placement

IPUS = placement.claimed_ipus()
STEPS, BATCH, RATE = 3, 2, 0.01
X = arrays.normal(STEPS * IPUS * BATCH, 4)
BATCHES = X.astype(np.float64).reshape(STEPS, IPUS, BATCH, 4)


def on_every_replica(function):
  """Returns `function` of each of BATCHES."""
  with device.strategy().scope():
    inputs = tf.keras.Input((4,), batch_size=BATCH)
    layer = tf.keras.layers.Lambda(function, output_shape=(4,))
    model = tf.keras.Model(inputs, layer(inputs))
    model.compile(steps_per_execution=STEPS)
    return model.predict(X, batch_size=BATCH, verbose=0).reshape(BATCHES.shape)


class ReplicasTest(tf.test.TestCase):
  def assertSameOnAll(self, found, expected):
    expected = np.broadcast_to(expected, found.shape)
    self.assertAllClose(found, expected, atol=1e-4)

  @test_utils.test_uses_ipus(IPUS)
  def testBatchesAreDealtOutInOrder(self):
    found = on_every_replica(
      lambda x: x + tf.cast(ipu.replication_ops.replication_index(), x.dtype)
    )
    self.assertAllClose(found, BATCHES + np.arange(IPUS)[:, None, None])

  @test_utils.test_uses_ipus(IPUS)
  def testSum(self):
    found = on_every_replica(ipu.cross_replica_ops.cross_replica_sum)
    self.assertSameOnAll(found, BATCHES.sum(1, keepdims=True))

  @test_utils.test_uses_ipus(IPUS)
  def testMean(self):
    found = on_every_replica(ipu.cross_replica_ops.cross_replica_mean)
    self.assertSameOnAll(found, BATCHES.mean(1, keepdims=True))

  @test_utils.test_uses_ipus(IPUS)
  def testTrainingSumsTheReplicasGradients(self):
    with device.strategy().scope():
      inputs = tf.keras.Input((4,), batch_size=BATCH)
      model = tf.keras.Model(inputs, layers.Dense(1, use_bias=False)(inputs))
      (w,) = arrays.randomize_weights(model)
      optimizer = optimizers.SGDIpuOptimizer(RATE)
      model.compile(optimizer, "mse", steps_per_execution=STEPS)
      model.fit(X, X[:, :1], batch_size=BATCH, shuffle=False, verbose=0)
    for x in BATCHES:
      errors = x @ w - x[..., :1]
      w = w - RATE * (x.swapaxes(1, 2) @ errors).sum(0) * 2 / BATCH
    self.assertAllClose(model.get_weights()[0], w, atol=1e-5)
