"""The layers on IPUs, with a replica on each."""

import numpy as np
import tensorflow as tf
from tensorflow.python.ipu import test_utils

from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.testing import arrays, device, placement
from ipu_tensorflow_addons.testing.reference import normalization, recurrent

IPUS = placement.claimed_ipus()
ROWS = 4 * IPUS  # Two batches of two for each replica.


def predict(make_layer, x):
  """Returns the layer's outputs, and the weights that it was given."""
  with device.strategy().scope():
    inputs = tf.keras.Input(x.shape[1:], batch_size=2, dtype=x.dtype.name)
    model = tf.keras.Model(inputs, make_layer()(inputs))
    weights = arrays.randomize_weights(model)
    model.compile(steps_per_execution=2)
    return model.predict(x, batch_size=2, verbose=0), weights


class LayersTest(tf.test.TestCase):
  @test_utils.test_uses_ipus(IPUS)
  def testLayerNormalization(self):
    x = arrays.normal(ROWS, 16)
    y, weights = predict(layers.LayerNormalization, x)
    self.assertAllClose(y, normalization.layer_norm(x, *weights), atol=1e-4)

  @test_utils.test_uses_ipus(IPUS)
  def testEmbedding(self):
    ids = np.random.default_rng(0).integers(11, size=(ROWS, 3), dtype=np.int32)
    y, (table,) = predict(lambda: layers.Embedding(11, 4), ids)
    self.assertAllEqual(y, table[ids])

  @test_utils.test_uses_ipus(IPUS)
  def testLstm(self):
    x = arrays.normal(ROWS, 5, 3)
    y, weights = predict(lambda: layers.LSTM(4), x)
    zeros = np.zeros((ROWS, 4))
    _, last, _ = recurrent.lstm(x.swapaxes(0, 1), weights, (zeros, zeros))
    self.assertAllClose(y, last, atol=1e-4)
