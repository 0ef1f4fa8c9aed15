"""Pipelines of two or four stages, replicated over the IPUs that are left."""

import numpy as np
import tensorflow as tf
from tensorflow.python.ipu import test_utils

from ipu_tensorflow_addons.keras import layers, optimizers
from ipu_tensorflow_addons.testing import arrays, device, placement

IPUS = placement.claimed_ipus()
STAGES = min(IPUS, 4)
REPLICAS = IPUS // STAGES
UPDATES, ACCUMULATED, BATCH, WIDTH, RATE = 2, 2 * STAGES, 2, 3, 0.01
X = arrays.normal(UPDATES * ACCUMULATED * REPLICAS * BATCH, WIDTH)
Y = arrays.normal(*X.shape, seed=1)


def pipeline():
  stages = [
    layers.Dense(WIDTH, activation="tanh", use_bias=False)
    for _ in range(STAGES)
  ]
  model = tf.keras.Sequential(
    [tf.keras.Input((WIDTH,), batch_size=BATCH), *stages]
  )
  model.set_pipeline_stage_assignment(list(range(STAGES)))
  model.set_pipelining_options(ACCUMULATED)
  optimizer = optimizers.SGDIpuOptimizer(RATE)
  model.compile(optimizer, "mse", steps_per_execution=ACCUMULATED)
  return model


def activations(x, weights):
  values = [x.astype(np.float64)]
  for w in weights:
    values.append(np.tanh(values[-1] @ w))
  return values


def updated(weights, x, y):
  """Returns the weights after a step down the sum of the batches' losses."""
  values = activations(x, weights)
  gradient = 2 * (values[-1] - y) / (BATCH * WIDTH)
  result = []
  for w, before, after in reversed(list(zip(weights, values, values[1:]))):
    gradient = gradient * (1 - after**2)
    result.insert(0, w - RATE * before.T @ gradient)
    gradient = gradient @ w.T
  return result


class PipelineTest(tf.test.TestCase):
  @test_utils.test_uses_ipus(IPUS)
  def testPrediction(self):
    with device.strategy().scope():
      model = pipeline()
      weights = arrays.randomize_weights(model)
      found = model.predict(X, batch_size=BATCH, verbose=0)
    self.assertAllClose(found, activations(X, weights)[-1], atol=1e-5)

  @test_utils.test_uses_ipus(IPUS)
  def testTraining(self):
    with device.strategy().scope():
      model = pipeline()
      weights = arrays.randomize_weights(model)
      model.fit(X, Y, batch_size=BATCH, shuffle=False, verbose=0)
    for x, y in zip(np.split(X, UPDATES), np.split(Y, UPDATES)):
      weights = updated(weights, x, y)
    self.assertAllClose(model.get_weights(), weights, atol=1e-5)
