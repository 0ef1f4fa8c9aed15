"""Tests that need IPUs, real or simulated."""

import numpy as np
import pytest

from tagger import model


def predict(tokens, ipus):
  # Stock TensorFlow has this module only on the IPU model or a simulated pod.
  from tensorflow.python import ipu

  config = ipu.config.IPUConfig()
  config.auto_select_ipus = ipus
  config.configure_ipu_system()
  with ipu.ipu_strategy.IPUStrategy().scope():
    tagger = model.build()
    tagger.build((8, 8))
    return tagger.predict(tokens, batch_size=8, verbose=0), tagger.get_weights()


@pytest.mark.ipus(2)
def test_two_replicas_predict_as_the_host_does(sentences):
  tokens, _ = sentences
  on_ipus, weights = predict(tokens, ipus=2)
  on_host = model.build()
  on_host.build((8, 8))
  on_host.set_weights(weights)
  np.testing.assert_allclose(on_ipus, on_host(tokens), atol=1e-4)
