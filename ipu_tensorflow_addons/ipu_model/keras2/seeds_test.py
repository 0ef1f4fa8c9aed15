"""`tf.random.set_seed`. On Keras 2.6, this checks what is right."""

import random

import pytest
import tensorflow as tf

from conformance import fixtures  # noqa: F401
from ipu_tensorflow_addons.compat import KERAS_3

keras = tf.keras


# The releases between draw seeds from Python's `random`, and are not patched.
needs_2_6_or_3 = pytest.mark.skipif(
  not (KERAS_3 or tf.__version__.startswith("2.6.")),
  reason="later releases of Keras 2 ignore TensorFlow's seed",
)


@pytest.fixture(autouse=True)
def forget_the_seed():
  yield
  tf.random.set_seed(None)


def draw(seed):
  """Returns initial weights and a dropout mask, after setting the seed."""
  tf.random.set_seed(seed)
  dense = keras.layers.Dense(8)
  dense.build((None, 8))
  mask = keras.layers.Dropout(0.5)(tf.ones([8, 8]), training=True)
  return dense.get_weights()[0].tolist(), mask.numpy().tolist()


def test_it_does_not_reseed_pythons_generator():
  state = random.getstate()
  tf.random.set_seed(5)
  assert random.getstate() == state


@needs_2_6_or_3
def test_it_fixes_weights_and_dropout():
  weights, mask = draw(5)
  random.random()  # What the program draws meanwhile makes no difference.
  assert draw(5) == (weights, mask)
  other_weights, other_mask = draw(6)
  assert other_weights != weights and other_mask != mask


@needs_2_6_or_3
def test_layers_then_take_nothing_from_pythons_generator():
  state = random.getstate()
  draw(5)
  assert random.getstate() == state
