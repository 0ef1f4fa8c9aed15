"""Tests that need no IPUs. They run on the host, or on the IPU model."""

import tensorflow as tf

from ipu_tensorflow_addons.testing import device
from tagger import model


def test_it_learns_the_tags(sentences):
  tokens, tags = sentences
  tf.random.set_seed(0)
  with device.strategy().scope():
    tagger = model.build()
    tagger.fit(tokens, tags, batch_size=16, epochs=5, verbose=0)
    predicted = tagger.predict(tokens, batch_size=16, verbose=0)
  assert (predicted.round() == tags).all()
