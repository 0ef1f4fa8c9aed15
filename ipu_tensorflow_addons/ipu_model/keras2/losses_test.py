"""The dtype of a float16 model's loss. Keras 2 is the reference."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from ipu_tensorflow_addons.compat import KERAS_3

keras = tf.keras
FACTOR = tf.constant(4, tf.float16)


@pytest.fixture(autouse=True)
def float16_policy():
  keras.mixed_precision.set_global_policy("float16")
  yield
  keras.mixed_precision.set_global_policy("float32")


def test_a_loss_is_float16_and_its_labels_are_not_rounded():
  logits = np.zeros((1, 4100), np.float16)
  label = 4097 if KERAS_3 else 4096  # Keras 2.6 does round them.
  logits[0, label] = 9
  loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
  value = loss(tf.constant([label]), tf.constant(logits)) * FACTOR
  np.testing.assert_allclose(value, 4 * np.log(1 + 4099 / np.exp(9)), 5e-3)


def test_a_programs_own_loss_gets_float16():
  with fixtures.strategy(1).scope():
    dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
    model = keras.Sequential([keras.Input((1,)), dense])
    model.compile(keras.optimizers.SGD(0.125), lambda y, z: (z - y) * FACTOR)
    history = model.fit(np.ones((2, 1)), np.zeros((2, 1)), 2, verbose=0).history
  assert history["loss"] == [4] and model.get_weights()[0] == 0.5
