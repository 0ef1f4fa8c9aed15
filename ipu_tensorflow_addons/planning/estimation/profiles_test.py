"""Compares estimates with published counts, and with sums done by hand."""

import json
import math

import numpy as np
import pytest
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.planning.estimation import profiles
from ipu_tensorflow_addons.testing import marks

layers = keras.layers


def chain(shape, *parts, **options):
  return keras.Sequential([keras.Input(shape, **options), *parts])


def column(profile, key):
  return [info["memory"][key] for info in profile["layerInfo"]]


def parameter_bytes(profile):
  return [stored["parameter"] for stored in column(profile, "exclusive")]


def cycles(profile):
  return sum(info["cycle"]["forward"] for info in profile["layerInfo"])


class Custom(layers.Layer):
  def __init__(self, function, **kwargs):
    super().__init__(**kwargs)
    self.function = function

  def call(self, x):
    return self.function(x)

  def compute_output_shape(self, shape):
    return shape


@marks.exhaustive
def test_resnet_50():
  profile = profiles.estimate(keras.applications.ResNet50(weights=None), 1)
  assert sum(profile["layerParameters"]) == 25_636_712  # Keras's table.
  # He et al. (2015), table 1, counts multiply-adds.
  assert sum(profile["layerFlops"]) / 2 == pytest.approx(3.8e9, rel=0.02)
  assert profile["source"] == "estimated" and not profile["notes"]
  assert json.loads(json.dumps(profile)) == profile


@marks.exhaustive
def test_bert_base():
  zeros = {"kernel_initializer": "zeros"}  # Random ones would be slow.
  inputs = [keras.Input((128,), dtype="int32") for _ in range(3)]
  tables = [layers.Embedding(n, 768, "zeros") for n in (30522, 512, 2)]
  x = layers.Add()([table(ids) for table, ids in zip(tables, inputs)])
  x = layers.LayerNormalization()(x)
  for _ in range(12):
    y = layers.MultiHeadAttention(12, 64, **zeros)(x, x)
    x = layers.LayerNormalization()(x + y)
    y = layers.Dense(768, **zeros)(layers.Dense(3072, "gelu", **zeros)(x))
    x = layers.LayerNormalization()(x + y)
  pooled = layers.Dense(768, "tanh", **zeros)(x[:, 0])
  profile = profiles.estimate(keras.Model(inputs, pooled), 1)
  assert sum(profile["layerParameters"]) == 109_482_240  # Google's checkpoint.
  # Sun et al. (2020), MobileBERT, for 128 tokens.
  assert sum(profile["layerFlops"]) == pytest.approx(22.5e9, rel=0.01)


def stepping(x):
  for _ in tf.range(6):
    x = x @ tf.eye(4)
  return x


# For each, the shape of a sample and its multiply-adds.
PRODUCTS = {
  "dense": (lambda: layers.Dense(5), (3, 4), 3 * 4 * 5),
  "strided": (lambda: layers.Conv2D(5, 3, 2), (9, 9, 4), 16 * 9 * 4 * 5),
  "grouped": (lambda: layers.Conv1D(6, 3, groups=2), (9, 4), 7 * 3 * 2 * 6),
  "volume": (lambda: layers.Conv3D(5, 2), (3, 3, 3, 4), 8 * 8 * 4 * 5),
  "separable": (lambda: layers.SeparableConv2D(5, 3), (4, 4, 2), 4 * (18 + 10)),
  "transposed": (
    lambda: layers.Conv2DTranspose(5, 3, 2),
    (2, 2, 4),
    4 * 9 * 20,
  ),
  "lstm": (lambda: layers.LSTM(5), (7, 3), 7 * 8 * 4 * 5),
  "bidirectional": (
    lambda: layers.Bidirectional(layers.GRU(5)),
    (7, 3),
    2 * 7 * 8 * 3 * 5,
  ),
  "pooling": (layers.MaxPool2D, (4, 4, 2), 0),
  "einsum": (
    lambda: Custom(lambda x: tf.einsum("...ik,...jk->...ij", x, x)),
    (3, 7),
    3 * 3 * 7,
  ),
  # Only Keras 2 converts a layer's Python.
  "loop": (
    lambda: Custom(tf.function(stepping) if KERAS_3 else stepping),
    (4,),
    6 * 16,
  ),
  "branch": (
    lambda: Custom(
      lambda x: tf.cond(x[0, 0] > 0, lambda: x, lambda: x @ tf.eye(4))
    ),
    (4,),
    16,
  ),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_flops(name):
  make, shape, terms = PRODUCTS[name]
  profile = profiles.estimate(chain(shape, make()), 2)
  notes = profile["notes"]
  # Later Keras 2 traces groups once for any batch size, which earns this note.
  if name == "grouped" and not (KERAS_3 or tf.__version__.startswith("2.6.")):
    notes = [note for note in notes if "depend on the data" not in note]
  assert (profile["layerFlops"], notes) == ([2 * 2 * terms], [])


@pytest.mark.parametrize(
  "ipu, dtype, flops_per_cycle",
  [
    ("bow", "float32", 87.1e12 / 1.85e9),
    ("mk2", "float16", 250e12 / 1.325e9),
    ("c600", "float32", 70e12 / 1.5e9),
  ],
)
def test_the_cycles_and_memory_of_a_product(ipu, dtype, flops_per_cycle):
  dense = layers.Dense(512, use_bias=False, dtype=dtype)
  profile = profiles.estimate(chain((1024,), dense, dtype=dtype), 4096, ipu)
  x, kernel, y = np.dtype(dtype).itemsize * np.array(
    [4096 * 1024, 1024 * 512, 4096 * 512]
  )
  exchange = (x + kernel + y) / (1472 * 4)
  arithmetic = 2 * 4096 * 1024 * 512 / flops_per_cycle
  assert cycles(profile) == math.ceil(150 + exchange + arithmetic)
  assert parameter_bytes(profile) == [kernel]
  assert column(profile, "maxTemporary") == [x + y]


def test_a_temporary_is_freed_after_its_last_use():
  def wide(x):
    tiled = tf.reshape(tf.tile(x, [1, 10]), [1, 10, 4])
    for _ in range(5):
      tiled = tf.exp(tiled)
    return tf.reduce_sum(tiled, 1)

  profile = profiles.estimate(chain((4,), Custom(wide)), 1)
  assert column(profile, "maxTemporary") == [16 + 2 * 160]


def test_skips_and_early_outputs_are_carried():
  x = keras.Input((1,))
  early = layers.Dense(2)(x)
  same = layers.Dropout(0.5)(layers.Dense(4)(early))
  last = layers.Dense(8)(layers.Concatenate()([same, x, x]))
  profile = profiles.estimate(keras.Model(x, [early, last]), 10)
  floats = {
    "curCarryOver": [1, 1 + 2, 1 + 2, 2, 2],
    "inputs": [1, 3, 3 + 4, 2 + 4 + 1, 2 + 6],
    "outputs": [1 + 2, 3 + 4, 3 + 4, 2 + 6, 2 + 8],
  }
  for key, counts in floats.items():
    assert column(profile, key) == [40 * count for count in counts]


class Residual(keras.Model):
  def __init__(self):
    super().__init__()
    self.blocks = [layers.Dense(4, name="block") for _ in range(3)]

  def call(self, x):
    for block in self.blocks:
      x = x + block(x)
    return x @ tf.ones((4, 7))


def test_what_a_subclassed_model_does_between_layers():
  model = Residual()
  with pytest.raises(ValueError, match="does not know its inputs"):
    profiles.estimate(model, 1)
  unbuilt = profiles.estimate(model, 1, input_shapes=[[4]])
  model = Residual()
  model(tf.zeros((32, 4)))
  for profile in (unbuilt, profiles.estimate(model, 1)):
    assert profile["layerName"] == ["block", "block (2)", "block (3)"]
    assert profile["layerFlops"] == [32, 32, 32 + 56]
    # The sum so far and a block's result, however many blocks came before.
    assert column(profile, "outputs")[:2] == [32, 32]
    assert column(profile, "inputs") == [16, 32, 32]


def test_shared_layers_and_variables():
  def inner(name):
    return keras.Sequential([layers.Dense(4, name="dense")], name=name)

  reused, owner = layers.Dense(4, name="reused"), layers.Dense(4, name="owner")
  x = keras.Input((4,))
  y = owner(inner("b")(reused(inner("a")(reused(x)))))
  y = Custom(lambda y: y @ owner.kernel, name="borrower")(y)
  profile = profiles.estimate(keras.Model(x, y), 1)
  assert profile["layerName"] == (
    ["reused", "a/dense", "reused", "b/dense", "owner", "borrower"]
  )
  assert parameter_bytes(profile) == [80, 80, 0, 80, 80, 0]
  assert profile["tiedLayers"] == [[4, 5]]


def test_types_are_equal_only_for_equal_work():
  class Scaled(layers.Layer):
    def call(self, x, by=None, activation_name=None):
      return x

  x = y = keras.Input((4,))
  calls = [
    (layers.Dense(4), {}),
    (layers.Dense(4, kernel_initializer="ones", trainable=False), {}),
    (layers.Dense(4, "relu"), {}),
    (layers.LayerNormalization(epsilon=0.1), {}),
    (layers.LayerNormalization(epsilon=0.2), {}),
    (Scaled(), {"by": {1, 2}}),
    (Scaled(), {"by": {1, 3}}),
    (Scaled(), {"activation_name": "a"}),
    (Scaled(), {"activation_name": "b"}),
  ]
  for layer, kwargs in calls:
    y = layer(y, **kwargs)
  kinds = profiles.estimate(keras.Model(x, y), 1)["layerType"]
  assert [kinds.index(kind) for kind in kinds] == [0, 0, *range(2, 9)]
  assert set(json.loads(kinds[0])) == {"class", "args", "weight", "config"}


@pytest.mark.parametrize(
  "function, words",
  [
    (lambda x: tf.boolean_mask(x, x[:, 0] > 0), "depend on the data"),
    (
      lambda x: tf.while_loop(lambda x: x[0, 0] < 9, lambda x: [2 * x], [x])[0],
      "loop of unknown length",
    ),
    (lambda x: tf.numpy_function(np.sin, [x], x.dtype), "Python code"),
  ],
)
def test_a_guess_is_noted(function, words):
  profile = profiles.estimate(chain((4,), Custom(function, name="mine")), 8)
  (note,) = profile["notes"]
  assert note.startswith("In mine, ") and words in note
  assert column(profile, "outputs") == [8 * 16]


def test_open_and_fixed_sizes():
  model = chain((None, 3), layers.Dense(1))
  with pytest.raises(ValueError, match="--input-shape"):
    profiles.estimate(model, 1)
  with pytest.raises(ValueError, match="does not fit"):
    profiles.estimate(model, 1, input_shapes=[[5, 4]])
  profile = profiles.estimate(model, 2, input_shapes=[[5, 3]])
  assert column(profile, "inputs") == [2 * 5 * 3 * 4]
  x = keras.Input((3,), batch_size=6)
  fixed = keras.Model(x, layers.Dense(1)(x))
  assert profiles.estimate(fixed, 2)["batchSize"] == 6


def test_a_first_call_does_not_fix_the_batch_size():
  model = keras.Sequential([layers.Dense(1)])
  model(tf.zeros((32, 3)))
  assert profiles.estimate(model, None)["batchSize"] == 32
  assert profiles.estimate(model, 2)["layerFlops"] == [2 * 2 * 3]


def test_the_dtypes_of_a_subclassed_model():
  class Model(Residual):
    def call(self, ids):
      return super().call(tf.one_hot(tf.cast(ids, "int32"), 4))

  (note,) = profiles.estimate(Model(), 8, input_shapes=[()])["notes"]
  assert "taken to be float32" in note
  profile = profiles.estimate(Model(), 8, "bow", [tf.TensorSpec([], "uint8")])
  assert (column(profile, "inputs")[0], profile["notes"]) == (8, [])


def test_layers_inside_a_function_or_a_loop():
  class Model(Residual):
    @tf.function
    def hidden(self, x):
      return self.blocks[0](x)

    def call(self, x):
      def body(step, x):
        return step + 1, self.blocks[1](x)

      _, x = tf.while_loop(lambda step, _: step < 5, body, (0, self.hidden(x)))
      return self.blocks[2](x)

  model = Model()
  model.blocks[0](tf.zeros((1, 4)))  # Keras 3 cannot build it in a function.
  model(tf.zeros((1, 4)))
  profile = profiles.estimate(model, 1)
  assert profile["layerFlops"] == [0, (1 + 5 + 1) * 32]
  assert parameter_bytes(profile) == [80, 160]
  assert profile["tiedLayers"] == [[0, 1]]
