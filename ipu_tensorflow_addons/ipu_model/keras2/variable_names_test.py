"""The names of weights. On Keras 2.6, this checks what is right."""

import pytest
import tensorflow as tf

from conformance import fixtures  # noqa: F401
from ipu_tensorflow_addons.compat import KERAS_3

keras = tf.keras


def small_model():
  inputs = keras.layers.Input(3)
  model = keras.Model(inputs, keras.layers.Dense(1, name="head")(inputs))
  model.compile("adam", keras.losses.MeanSquaredError())
  return model


def test_weights_are_named_for_their_layers():
  assert [weight.name for weight in small_model().weights] == [
    "head/kernel:0",
    "head/bias:0",
  ]


@pytest.mark.skipif(not KERAS_3, reason="Keras 2.6 has no Adafactor")
def test_keras_3_can_name_its_slots_after_weights():
  model, optimizer = small_model(), keras.optimizers.Adafactor()
  optimizer.build(model.trainable_weights)
  assert "adafactor/kernel:0" in [slot.name for slot in optimizer.variables]


@pytest.mark.skipif(
  not hasattr(keras.optimizers.Optimizer, "_is_excluded_from_weight_decay"),
  reason="Before 3.16, stock Keras matches the name of TensorFlow's variable",
)
def test_keras_3s_exclusions_from_weight_decay_match_the_bare_name():
  weights = small_model().trainable_weights
  for weight in weights:
    weight.assign(tf.ones_like(weight))
  optimizer = keras.optimizers.SGD(1.0, weight_decay=0.5)
  optimizer.exclude_from_weight_decay(var_names=["^bias$", "head"])
  optimizer.apply_gradients([(tf.zeros_like(w), w) for w in weights])
  assert [weight.numpy().max() for weight in weights] == [0.5, 1]
