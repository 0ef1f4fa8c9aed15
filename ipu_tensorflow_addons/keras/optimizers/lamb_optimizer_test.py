import numpy as np
import pytest
import tensorflow as tf

from ipu_tensorflow_addons.keras.optimizers.lamb_optimizer import (
  LAMBIpuOptimizer,
)
from ipu_tensorflow_addons.testing import arrays
from ipu_tensorflow_addons.testing.reference import optimizers as reference


def test_the_exclusions_match_layer_names_independently():
  inputs = tf.keras.Input((2,))
  hidden = tf.keras.layers.Dense(2, name="first")(inputs)
  model = tf.keras.Model(
    inputs, tf.keras.layers.Dense(2, name="second")(hidden)
  )
  start = arrays.randomize_weights(model)
  gradients = [arrays.normal(*w.shape, seed=1) for w in start]
  LAMBIpuOptimizer(
    0.1,
    weight_decay_rate=0.5,
    exclude_from_weight_decay=["first"],
    exclude_from_layer_adaptation=["^second/bias$", "first/k"],
  ).apply_gradients(zip(map(tf.constant, gradients), model.trainable_weights))

  settings = [(0, False), (0, True), (0.5, True), (0.5, False)]
  for result, w, g, (decay, adapts) in zip(
    model.get_weights(), start, gradients, settings
  ):
    expected = reference.lamb(
      w, [g], lambda _: 0.1, weight_decay=decay, adapts=adapts
    )
    np.testing.assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize(
  ("start", "gradient", "end"), [(0, 1, -0.5), (3, 0, 3)]
)
def test_a_zero_norm_gives_a_ratio_of_one(start, gradient, end):
  weight = tf.Variable([float(start)])
  optimizer = LAMBIpuOptimizer(0.5, epsilon=None)
  optimizer.apply_gradients([(tf.constant([float(gradient)]), weight)])
  np.testing.assert_allclose(weight, [end], atol=1e-5)


def test_norms_do_not_overflow_in_float16():
  weight = tf.Variable(np.full(100, 1000, np.float16))
  optimizer = LAMBIpuOptimizer(
    0.5, optimizer_compute_precisions=[tf.float16] * 2
  )
  optimizer.apply_gradients([(tf.ones_like(weight), weight)])
  np.testing.assert_allclose(weight, 500, rtol=2e-3)


@pytest.mark.parametrize(
  ("arguments", "words"),
  [
    ({"optimizer_compute_precisions": [tf.float32]}, "list of two elements"),
    (
      {"exclude_from_weight_decay": "bias"},
      "list of regular expressions, but is 'bias'",
    ),
    ({"exclude_from_layer_adaptation": ["("]}, "list of regular expressions"),
  ],
)
def test_refusals(arguments, words):
  with pytest.raises(ValueError, match=words):
    LAMBIpuOptimizer(**arguments)
