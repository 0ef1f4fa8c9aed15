"""Rewritten models, against our layers, which have references of their own."""

import json
import zipfile

import numpy as np
import pytest
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons import migration
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.testing import arrays, marks

needs_keras_3 = pytest.mark.skipif(not KERAS_3, reason="It needs Keras 3.")
stock = keras.layers

X = arrays.normal(3, 5, 6)
PADDED = X * (np.arange(5) < np.array([[5], [2], [4]]))[..., None].astype(
  "float32"
)
LENGTHS = np.int32([5, 2, 0])


def block(**arguments):
  return layers.EffectiveTransformer(
    6, 1, num_attention_heads=2, attention_head_size=3, **arguments
  )


LAYERS = {
  "lstm": lambda: layers.LSTM(4, return_sequences=True, return_state=True),
  "lstm_backwards": lambda: layers.LSTM(4, go_backwards=True, use_bias=False),
  "lstm_hard": lambda: layers.LSTM(4, "hard_sigmoid", "hard_sigmoid"),
  "lstm_time_major": lambda: layers.LSTM(
    4, return_sequences=True, time_major=True
  ),
  "gru": lambda: layers.GRU(4, "softmax", keras.activations.hard_sigmoid),
  "gru_reset_before": lambda: layers.GRU(4, reset_after=False, time_major=True),
  "bidirectional": lambda: stock.Bidirectional(
    layers.GRU(2, return_sequences=True)
  ),
  "time_distributed": lambda: stock.TimeDistributed(layers.GroupNorm(2)),
  "strided_groups": lambda: layers.GroupNorm(2),
  "groups": lambda: layers.GroupNorm(
    3, center=False, strided_channel_grouping=False
  ),
  "instance_norm": layers.InstanceNorm,
  "layer_norm": lambda: layers.LayerNorm(epsilon=0.1),
  "serial_dense": lambda: layers.SerialDense(4, 2, "kernel_rows", "gelu"),
  "dense": lambda: layers.Dense(4, use_bias=False),
  "dropout": lambda: layers.Dropout(0.5, [None, 1, None], [1, 2]),
  "marker": layers.RecomputationCheckpoint,
  "block": lambda: block(
    feed_forward_size=4, use_scale=True, qkv_activation="tanh"
  ),
  "block_norm_first": lambda: block(
    feed_forward_size=4, norm_first=True, layer_norm_epsilon=0.1
  ),
}
QUICK = ("lstm_hard", "strided_groups", "block")
each_layer = pytest.mark.parametrize(
  "name",
  [
    x if x in QUICK else pytest.param(x, marks=marks.exhaustive) for x in LAYERS
  ],
)


def randomized(model):
  random = np.random.default_rng(0)
  for weight in model.trainable_weights:
    weight.assign(random.normal(size=weight.shape) / 2)
  return model


def assert_same(actual, expected, tolerance=1e-5):
  actual, expected = tf.nest.flatten(actual), tf.nest.flatten(expected)
  assert [x.dtype for x in actual] == [x.dtype for x in expected]
  for a, b in zip(actual, expected):
    np.testing.assert_allclose(a, b, tolerance, tolerance)


def assert_rewrites(model, inputs, tmp_path, tolerance=1e-5):
  """Returns the stock model, once it has been through a file."""
  path = tmp_path / "stock.keras"
  migration.to_stock(randomized(model)).save(path)
  with zipfile.ZipFile(path) as archive:
    text = json.dumps(json.loads(archive.read("config.json")))
  assert "ipu_" not in text and "IpuAddons" not in text
  loaded = keras.models.load_model(path)
  inputs = tf.nest.map_structure(tf.constant, inputs)
  assert_same(loaded(inputs), model(inputs), tolerance)
  return loaded


@each_layer
@pytest.mark.parametrize("is_masked", [False, True])
@needs_keras_3
def test_a_layer_in_a_model(name, is_masked, tmp_path):
  x = keras.Input((None if "time" not in name else 5, 6))
  outputs = tf.nest.flatten(
    LAYERS[name]()(stock.Masking()(x) if is_masked else x)
  )
  if outputs[0].ndim == 3:  # This shows whether the mask came through.
    outputs.append(stock.GlobalAveragePooling1D()(outputs[0]))
  assert_rewrites(keras.Model(x, outputs), PADDED, tmp_path)


@each_layer
@needs_keras_3
def test_a_single_layer_takes_other_batches(name):
  old = LAYERS[name]()
  old(X)
  new = migration.to_stock(randomized(old))
  assert all(
    type(x).__module__.startswith("keras.") for x in new._flatten_layers()
  )
  assert_same(new(X[:2]), old(X[:2]))


@pytest.mark.parametrize(
  "make", [layers.LayerNorm, lambda: layers.GroupNorm(2)]
)
@needs_keras_3
def test_a_distributed_norm_gives_beta_at_a_masked_step(make, tmp_path):
  def masked(layer):
    ids = keras.Input((3,), dtype="int32")
    words = stock.Embedding(3, 6, mask_zero=True)(ids)
    return keras.Model(ids, stock.TimeDistributed(layer)(words))

  assert_rewrites(masked(make()), np.int32([[1, 2, 0]]), tmp_path, 1e-4)
  with pytest.raises(ValueError, match="masked places"):
    migration.to_stock(masked(keras.Sequential([stock.Dense(6), make()])))


@needs_keras_3
def test_a_single_block_follows_a_mask_that_it_meets_later():
  old = block()
  old(X)
  x = stock.Masking()(PADDED)
  assert_same(migration.to_stock(randomized(old))(x), old(x))


@marks.exhaustive
@pytest.mark.parametrize(
  "layer, inputs",
  [
    (lambda: layers.LayerNorm([2, 1]), [X]),
    (lambda: layers.LayerNorm(1, scale=False), [X]),
    (lambda: layers.GroupNorm(2, channels_axis=1), [X.swapaxes(1, 2)]),
    (lambda: layers.Embedding(6, 2, serialization_factor=2), [LENGTHS[None]]),
    (block, [X, LENGTHS]),
    (block, [X, LENGTHS, X[:, :3], LENGTHS, X[:, 0, :2] > 0]),
    (block, [X[:, 0], LENGTHS, X[:, :, 1], LENGTHS, X[:, 0, :2] > 0]),
  ],
)
@needs_keras_3
def test_other_kinds_of_input(layer, inputs, tmp_path):
  xs = [keras.Input(x.shape[1:], dtype=x.dtype.name) for x in inputs]
  xs, inputs = (xs, inputs) if len(xs) > 1 else (xs[0], inputs[0])
  assert_rewrites(keras.Model(xs, layer()(xs)), inputs, tmp_path)


@needs_keras_3
def test_a_sequential_model_stays_one_and_keeps_its_weights(tmp_path):
  old = keras.Sequential(
    [
      keras.Input((None,), dtype="int32"),
      layers.Embedding(6, 4, mask_zero=True, trainable=False),
      layers.RecomputationCheckpoint(),
      layers.LSTM(3, name="reader"),
    ]
  )
  new = assert_rewrites(old, np.int32([[1, 5, 0], [2, 0, 0]]), tmp_path)
  # Before Keras 3.16, a graph holds the operations that make its masks.
  has_mask_operations = len(old.layers[-1]._inbound_nodes[-1].input_tensors) > 1
  assert isinstance(new, keras.Sequential) or has_mask_operations
  assert new.layers[-1].name == "reader"
  assert [x.trainable for x in new.layers if x.weights] == [False, True]
  for a, b in zip(new.get_weights(), old.get_weights()):
    np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize("is_masked", [False, True])
@needs_keras_3
def test_nested_and_shared_layers_stay_shared(is_masked, tmp_path):
  norm = layers.LayerNorm()
  inner = keras.Sequential(
    [keras.Input((5, 6)), norm, layers.GRU(6, return_sequences=True)]
  )
  x = keras.Input((5, 6))
  y = inner(inner(stock.Masking()(x) if is_masked else x))
  _, h = layers.GRU(2, return_state=True)(y)
  old = keras.Model(
    {"x": x}, {"y": layers.GRU(2)(norm(y), initial_state=h), "z": y}
  )
  new = assert_rewrites(old, {"x": PADDED}, tmp_path)
  assert len(new.trainable_weights) == len(old.trainable_weights)


@marks.exhaustive
@pytest.mark.parametrize("policy", ["mixed_float16", "float16", "float64"])
@needs_keras_3
def test_dtypes_are_kept(policy, tmp_path):
  parts = [
    stock.Masking(dtype=policy),
    block(dtype=policy),
    layers.GroupNorm(dtype=policy),
    layers.LSTM(2, "tanh", "hard_sigmoid", dtype=policy),
  ]
  old = keras.Sequential([keras.Input((5, 6)), *parts])
  assert_rewrites(old, PADDED, tmp_path, 1e-2 if "16" in policy else 1e-6)


@needs_keras_3
def test_a_stateful_layer_goes_on_from_its_state():
  old = keras.Sequential(
    [keras.Input((5, 6), 3), layers.LSTM(2, stateful=True)]
  )
  old(X)
  assert_same(migration.to_stock(old)(X), old(X))


@needs_keras_3
def test_each_layer_with_no_equal_is_named_and_can_be_kept():
  class Doubler(stock.Layer):
    def call(self, x):
      return 2 * x

  x = keras.Input((6,))
  y = stock.Dense(2, activation=lambda v: v * v, name="squares")(
    Doubler(name="twice")(x)
  )
  packed = layers.ConvertToF8(name="pack")(y, 128)
  old = keras.Model(
    x, layers.LayerNorm()(layers.ConvertFromF8("float32")(packed))
  )
  with pytest.raises(
    ValueError, match=r"twice.*squares.*pack.*ConvertFromF8.*`keep`"
  ):
    migration.to_stock(old)
  with pytest.raises(ValueError, match="name or class 'thrice'"):
    migration.to_stock(old, keep=["thrice"])
  new = migration.to_stock(
    old, keep=["twice", "squares", "pack", "ConvertFromF8"]
  )
  assert type(new.layers[-1]) is stock.LayerNormalization
  assert_same(new(X[0]), old(X[0]), 1e-4)


@needs_keras_3
def test_a_subclassed_model_is_refused_with_the_way_out():
  class Mine(keras.Model):
    def call(self, x):
      return x

  model = Mine()
  model(X)
  with pytest.raises(ValueError, match=r"subclassed.*replace each"):
    migration.to_stock(model)


@pytest.mark.parametrize(
  "name", ["to_stock", pytest.param("load_model", marks=marks.exhaustive)]
)
def test_keras_2_is_told_what_it_lacks(name):
  if KERAS_3:
    assert getattr(migration, name).__name__ == name
  else:
    with pytest.raises(ImportError, match=f"`{name}` needs Keras 3"):
      getattr(migration, name)
