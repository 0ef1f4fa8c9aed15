"""The layers on real IPUs, with a replica on each."""

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons.keras.layers.normalization import LayerNormalization
from ipu_tensorflow_addons.testing import arrays, device, placement
from ipu_tensorflow_addons.testing.reference import normalization as reference


def test_every_replica_normalizes_its_batches():
  x = arrays.normal(4 * placement.claimed_ipus(), 16)
  with device.strategy().scope():
    inputs = tf.keras.Input((16,), batch_size=2)
    model = tf.keras.Model(inputs, LayerNormalization()(inputs))
    gamma, beta = arrays.randomize_weights(model)
    model.compile(steps_per_execution=2)
    result = model.predict(x, batch_size=2)
  np.testing.assert_allclose(
    result, reference.layer_norm(x, gamma, beta), atol=1e-4
  )
