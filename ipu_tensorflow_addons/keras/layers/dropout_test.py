import json

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.keras.layers.dropout import Dropout
from ipu_tensorflow_addons.testing import arrays, device, properties

ONES = np.ones((200, 100), np.float32)
SEEDS = st.lists(st.integers(-(2**31), 2**31 - 1), min_size=2, max_size=2)


def kept(layer, inputs=ONES):
  return device.run(layer, inputs, training=True) != 0


def assert_share(flags, probability):
  """Allows five standard deviations of the binomial distribution."""
  deviation = np.sqrt(probability * (1 - probability) / flags.size)
  assert abs(flags.mean() - probability) <= 5 * deviation + 1e-4


@pytest.mark.parametrize("arguments", [{}, {"training": False}])
def test_inference_is_the_identity(arguments):
  x = arrays.normal(4, 5)
  np.testing.assert_array_equal(device.run(Dropout(0.5), x, **arguments), x)


@properties.quick
@given(rate=st.floats(0, 0.95), seed=SEEDS)
def test_drops_at_the_rate_and_scales_the_rest(rate, seed):
  result = device.run(Dropout(rate, seed=seed), ONES, training=True)
  assert_share(result == 0, rate)
  np.testing.assert_allclose(result[result != 0], 1 / (1 - rate), rtol=1e-6)


def test_neighbouring_elements_and_seeds_are_independent():
  mask = kept(Dropout(0.5, seed=[0, 0]))
  assert_share(mask[:, 1:] == mask[:, :-1], 0.5)
  assert_share(mask[1:] == mask[:-1], 0.5)
  for seed in ([0, 1], [1, 0], [1, 1]):
    assert_share(mask == kept(Dropout(0.5, seed=seed)), 0.5)


@pytest.mark.parametrize("kind", [list, tuple, np.array, tf.constant])
def test_a_seed_fixes_the_mask(kind):
  layer = Dropout(0.5, seed=kind([3, 4]))
  np.testing.assert_array_equal(kept(layer), kept(layer))
  np.testing.assert_array_equal(kept(layer), kept(Dropout(0.5, seed=[3, 4])))


def test_a_seeded_mask_is_the_same_under_xla():
  layer = Dropout(0.5, seed=[3, 4])
  compiled = tf.function(lambda x: layer(x, training=True), jit_compile=True)
  np.testing.assert_array_equal(compiled(ONES), layer(ONES, training=True))


@pytest.mark.parametrize("jit_compile", [False, True])
def test_without_a_seed_each_call_draws_afresh(jit_compile):
  layer = Dropout(0.5)
  step = tf.function(lambda x: layer(x, training=True), jit_compile=jit_compile)
  assert_share(step(ONES).numpy() == step(ONES).numpy(), 0.5)


@pytest.mark.parametrize(
  "noise_shape", [[200, 1], [None, 1], tf.constant([200, 1])]
)
def test_noise_shape_shares_the_mask(noise_shape):
  mask = kept(Dropout(0.5, noise_shape, seed=[1, 2]))
  assert (mask == mask[:, :1]).all()
  assert_share(mask[:, 0], 0.5)


@pytest.mark.parametrize("ref", [True, False])
def test_the_gradient_uses_the_same_mask(ref):
  layer = Dropout(0.3, ref=ref)

  def value_and_gradient(x):
    with tf.GradientTape() as tape:
      tape.watch(x)
      y = layer(x, training=True)
    return y, tape.gradient(y, x)

  value, gradient = device.run(value_and_gradient, ONES)
  np.testing.assert_allclose(gradient, value, rtol=1e-6)
  assert_share(value == 0, 0.3)


def test_training_may_be_a_tensor():
  layer = Dropout(0.5)
  step = tf.function(lambda x, training: layer(x, training=training))
  assert step(ONES, tf.constant(False)).numpy().all()
  assert not step(ONES, tf.constant(True)).numpy().all()


def test_the_rate_may_be_a_variable():
  rate = tf.Variable(0.0)
  layer = Dropout(rate)
  step = tf.function(lambda x: layer(x, training=True))
  assert step(ONES).numpy().all()
  rate.assign(0.5)
  assert_share(step(ONES).numpy() == 0, 0.5)


def test_a_mask_follows_a_size_that_is_known_only_at_run_time():
  layer = Dropout(0.5, noise_shape=[4, 100])
  step = tf.function(
    lambda x: layer(x, training=True),
    input_signature=[tf.TensorSpec([None, 100])],
  )
  assert step(ONES[:1]).shape == (1, 100)


def test_passes_a_keras_mask_on():
  masked = tf.keras.layers.Masking()(tf.constant([[[1.0], [0.0]]]))
  result = Dropout(0.5)(masked, training=True)
  np.testing.assert_array_equal(result._keras_mask, [[True, False]])


def test_the_config_is_json_and_whole():
  layer = Dropout(
    0.25, [None, 1], tf.constant([5, 6]), ref=False, name="d", dtype=tf.float16
  )
  copy = Dropout.from_config(json.loads(json.dumps(layer.get_config())))
  assert (copy.name, copy.dtype, copy.ref) == ("d", "float16", False)
  np.testing.assert_array_equal(kept(copy), kept(layer))


@pytest.mark.parametrize(
  ("arguments", "words"),
  [
    ({"rate": 1.0}, r"The rate must be in the range \[0, 1\), but was 1.0"),
    ({"rate": -0.1}, "The rate must be in the range"),
    (
      {"rate": 0.5, "noise_shape": [1]},
      "length of noise_shape must equal the rank",
    ),
    ({"rate": 0.5, "noise_shape": [3, 1]}, "Dimension mismatch"),
    ({"rate": 0.5, "seed": 7}, r"Expected the seed to have a shape \[2\]"),
  ],
)
def test_refusals_come_on_a_training_call(arguments, words):
  layer = Dropout(**arguments)
  layer(ONES, training=False)
  with pytest.raises(ValueError, match=words):
    layer(ONES, training=True)


def seeded_masks(seed, jit_compile):
  """Returns two masks from a new layer, in a program with this seed."""
  tf.random.set_seed(seed)
  layer = Dropout(0.5)
  step = tf.function(lambda x: layer(x, training=True), jit_compile=jit_compile)
  return np.array([step(ONES) != 0 for _ in range(2)])


# Keras 2's own dropout does not follow the seed under XLA either.
@pytest.mark.parametrize("jit_compile", [False, True] if KERAS_3 else [False])
def test_the_global_seed_decides_the_masks(jit_compile):
  masks = seeded_masks(5, jit_compile)
  np.testing.assert_array_equal(masks, seeded_masks(5, jit_compile))
  assert_share(masks == seeded_masks(6, jit_compile), 0.5)


def test_layers_do_not_share_masks():
  tf.random.set_seed(5)
  first, second = (Dropout(0.5)(ONES, training=True) for _ in range(2))
  assert_share(first.numpy() == second.numpy(), 0.5)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_layer_may_be_made_inside_a_function(jit_compile):
  step = tf.function(
    lambda x: Dropout(0.5)(x, training=True), jit_compile=jit_compile
  )
  assert_share(step(ONES).numpy() == step(ONES).numpy(), 0.5)


def test_a_saved_function_can_train_and_a_checkpoint_holds_no_seed(tmp_path):
  module = tf.Module()
  module.layer = Dropout(0.5)
  module.step = tf.function(
    lambda x: module.layer(x, training=True),
    input_signature=[tf.TensorSpec(ONES.shape)],
  )
  tf.saved_model.save(module, str(tmp_path / "saved"))
  loaded = tf.saved_model.load(str(tmp_path / "saved"))
  assert_share(loaded.step(ONES).numpy() == loaded.step(ONES).numpy(), 0.5)
  empty = tf.train.Checkpoint(layer=tf.Module()).write(str(tmp_path / "empty"))
  tf.train.Checkpoint(layer=module.layer).read(empty).assert_consumed()


def test_the_rate_may_be_set_after_a_call():
  layer = Dropout(0.0)
  assert kept(layer).all()
  layer.rate = 0.3
  assert_share(kept(layer), 0.7)


def test_an_empty_noise_shape_is_none():
  np.testing.assert_array_equal(
    kept(Dropout(0.5, [], [1, 2])), kept(Dropout(0.5, None, [1, 2]))
  )


@pytest.mark.skipif(not KERAS_3, reason="XLA ignores Keras 2's seeds.")
def test_a_layer_that_a_build_makes_under_xla_follows_the_global_seed():
  class Parent(tf.keras.layers.Layer):
    def build(self, _):
      self.dropout = Dropout(0.5)

    def call(self, x):
      return self.dropout(x, training=True)

  def two_masks():
    tf.random.set_seed(5)
    step = tf.function(Parent(), jit_compile=True)
    return np.array([step(ONES) != 0 for _ in range(2)])

  masks = two_masks()
  assert_share(masks[0] == masks[1], 0.5)
  np.testing.assert_array_equal(two_masks(), masks)
