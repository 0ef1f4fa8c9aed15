"""Saves models on TensorFlow 2.6, with what they then predict and learn.

Usage: python old_models.py DIRECTORY

Each function here builds a model from `ipu`, which has the layers and the
optimizers of either package, and returns it with its inputs.
"""

import sys
import types
from pathlib import Path

import numpy as np
import old_masks
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.keras import layers, optimizers

stock = keras.layers
OURS = types.SimpleNamespace(**{**vars(layers), **vars(optimizers)})
IDS = np.int32(
  [[3, 1, 4, 1, 5], [9, 2, 6, 0, 0], [5, 0, 0, 0, 0], [8, 9, 7, 9, 0]]
)


def normal(*shape):
  return np.random.default_rng(0).normal(size=shape).astype("float32")


def tagger(ipu):
  model = keras.Sequential(
    [
      keras.Input((5,), dtype="int32"),
      ipu.Embedding(10, 6, serialization_factor=2),
      ipu.Dropout(0.0),
      ipu.LSTM(4, return_sequences=True, recurrent_activation="hard_sigmoid"),
      ipu.RecomputationCheckpoint(),
      ipu.LayerNormalization(axis=[1, 2]),
      stock.LayerNormalization(),
      stock.Dropout(0.0),
      ipu.GRU(4, reset_after=False),
      ipu.SerialDense(2, 2, "kernel_rows", activation="hard_sigmoid"),
    ]
  )
  model.compile(ipu.AdamIpuOptimizer(0.01), "mse", metrics=["mae"])
  return model, [IDS]


def nested(ipu):
  """It shares a model and a layer, and has frozen a part of that model."""
  frozen = ipu.GRU(3, return_sequences=True, trainable=False, name="frozen")
  x = keras.Input((None, 3))
  inner = keras.Model(
    x, ipu.GRU(3, return_sequences=True, name="thawed")(frozen(x))
  )
  head = keras.Sequential(
    [stock.Dense(3), stock.BatchNormalization(), ipu.InstanceNormalization()]
  )
  a, b = keras.Input((6, 3), name="a"), keras.Input((6, 3), name="b")
  shared = stock.Dense(3, activation="hard_sigmoid")
  _, h, c = ipu.LSTM(3, return_state=True)(inner(shared(a)))
  y = ipu.LSTM(3, return_sequences=True)(inner(b), initial_state=[h, c])
  z = stock.LSTM(3, return_sequences=True, recurrent_activation="hard_sigmoid")(
    y, initial_state=[h, c]
  )
  z = stock.MultiHeadAttention(2, 2)(z, shared(y))
  model = keras.Model({"a": a, "b": b}, {"y": head(y), "z": z})
  return model, [normal(4, 6, 3), normal(4, 6, 3)[::-1]]


def image(ipu):
  """It has TensorFlow's functions, and layers whose arguments have changed."""
  x = keras.Input((8, 8, 3))
  y = stock.Conv2D(6, 3, kernel_regularizer="l2")(x / 2.0 - [0.1, 0.2, 0.3])
  y = stock.LeakyReLU(0.1)(ipu.GroupNormalization(2)(y))
  y = stock.LayerNormalization(axis=[1, 3])(y)
  y = stock.Conv2DTranspose(2, 2)(stock.DepthwiseConv2D(2)(y))
  y = tf.concat([y[:, 1:, ..., :1], tf.nn.relu(y[:, :-1])], axis=-1)
  y = tf.math.l2_normalize(tf.reverse(y, [2, 3]), -1)
  y = tf.reshape(tf.reduce_mean(1 - y, axis=1), [-1, 18])
  model = keras.Model(x, ipu.AssumeEqualAcrossReplicas()(stock.Dense(2)(y)))
  rate = keras.optimizers.schedules.ExponentialDecay(0.01, 2, 0.5)
  model.compile(keras.optimizers.Adam(rate), keras.losses.Huber())
  return model, [normal(4, 8, 8, 3)]


def masked(ipu):
  """Keras 3 merges masks differently, and Graphcore's Dropout loses them."""
  ids = keras.Input((5,), dtype="int32")
  words = stock.Embedding(10, 4, mask_zero=True)(ids)
  x = stock.Add()([words, stock.Embedding(10, 4)(ids)])
  x = stock.Concatenate()([stock.Multiply()([x, words]), x])
  x = stock.Bidirectional(stock.LSTM(2, return_sequences=True))(x)
  x, h = stock.GRU(2, return_sequences=True, return_state=True)(x)
  x = stock.GRU(2, return_sequences=True)(x, initial_state=h)
  x = stock.TimeDistributed(ipu.SerialDense(4, 1, "kernel_rows"))(x)
  both_ways = stock.Bidirectional(stock.GRU(2))
  last = [
    stock.LSTM(2)(ipu.Dropout(0.0)(x)),
    both_ways(ipu.LayerNormalization()(x)),
    both_ways(x),
  ]
  model = keras.Model(ids, stock.Concatenate()(last))
  model.compile(ipu.SGDIpuOptimizer(0.1, 0.9), "mae")
  return model, [IDS]


def characters(ipu):
  """Its masks start in a wrapper or an argument, and may end at a reshape."""
  ids = keras.Input((2, 5), dtype="int32")
  x = stock.TimeDistributed(stock.Embedding(10, 4, mask_zero=True))(ids)
  words = stock.TimeDistributed(stock.LSTM(4))(x)
  y = stock.GRU(4, return_sequences=True)(
    tf.cast(ids, tf.float32), mask=ids[..., 0] > 4
  )
  last = [
    stock.LSTM(2)(tf.cast(words, tf.float32)),
    stock.GRU(2)(y),
    stock.GlobalAveragePooling1D()(stock.Reshape((2, 4))(words)),
    stock.GlobalAveragePooling1D()(
      stock.MultiHeadAttention(2, 2)(words, words)
    ),
  ]
  inputs = np.stack([IDS, IDS * np.int32([[1], [0], [1], [0]])], 1)
  return keras.Model(ids, stock.Concatenate()(last)), [inputs]


def two_heads(ipu):
  """It has slashes in its names, and a metric for one output only."""
  x = keras.Input((4, 3))
  y = stock.Conv1D(3, 1, activation=stock.LeakyReLU(0.1), name="block/conv")(x)
  y = stock.SpatialDropout1D(0.0)(ipu.LayerNormalization(name="block/norm")(y))
  y = stock.AdditiveAttention(causal=True)([y, y])
  model = keras.Model(x, [stock.Dense(2, name=name)(y) for name in "pq"])
  rate = keras.optimizers.schedules.ExponentialDecay(0.01, 2, 0.5)
  model.compile(keras.optimizers.SGD(rate), "mse", metrics={"p": ["mae"]})
  return model, [normal(4, 4, 3)]


def augmented(ipu):
  """Its random layers store a generator, which is not a weight."""
  x = keras.Input((4, 4, 3))
  y = stock.RandomFlip()(x, training=False)
  y = stock.RandomRotation(0.1)(y, training=False)
  return keras.Model(x, stock.Conv2D(2, 1)(y)), [normal(4, 4, 4, 3)]


def half(ipu):
  model = keras.Sequential(
    [
      keras.Input((5,), dtype="int32"),
      ipu.Embedding(10, 4, dtype="float16"),
      ipu.LSTM(4, dtype="float16"),
      ipu.Dropout(0.5, dtype="float16"),
    ]
  )
  return model, [IDS]


def masked_statistics(ipu):
  """Keras 3 would leave its padding out, and keep its mask to the end."""
  model = keras.Sequential(
    [
      keras.Input((5,), dtype="int32"),
      stock.Embedding(10, 4, mask_zero=True),
      stock.BatchNormalization(momentum=0.5),
      stock.SimpleRNN(3, "hard_sigmoid", return_sequences=True),
      stock.Rescaling(2.0),
      stock.GlobalAveragePooling1D(),
    ]
  )
  model.compile(ipu.SGDIpuOptimizer(0.1), "mse")
  return model, [IDS]


def empty_rows(ipu):
  """Some of its queries may attend to nothing, where Keras 3 gives zeros."""
  ids = keras.Input((5,), dtype="int32")
  x, is_real = stock.Embedding(10, 4)(ids), tf.not_equal(ids, 0)
  pairs = tf.logical_and(tf.expand_dims(is_real, 1), tf.expand_dims(is_real, 2))
  y, weights = stock.MultiHeadAttention(2, 2, dropout=0.1)(
    x, x, attention_mask=pairs, return_attention_scores=True
  )
  words = stock.Embedding(10, 4, mask_zero=True)(ids)
  outputs = [
    y,
    weights,
    *stock.Attention()([x, words], return_attention_scores=True),
    stock.AdditiveAttention(causal=True)([x, words]),
    stock.Softmax()(stock.Dense(5)(x), mask=pairs),
  ]
  padded = np.int32(
    [[3, 1, 4, 1, 5], [0, 0, 6, 2, 0], [0] * 5, [8, 9, 0, 0, 0]]
  )
  return keras.Model(ids, outputs), [padded]


class OwnAttention(stock.MultiHeadAttention):
  def call(self, query, value, key=None):
    return 1.0 * super().call(query, value, key)


class Block(stock.Layer):
  """Makes its parts only as it is built."""

  def build(self, shape):
    self.attention, self.add = OwnAttention(2, 2), stock.Add()
    self.dense = stock.Dense(shape[-1], "hard_sigmoid")

  def call(self, x):
    return self.dense(self.add([x, self.attention(x, x)]))


class Translator(keras.Model):
  def __init__(self, ipu, **kwargs):
    super().__init__(**kwargs)
    self.words, self.block = stock.Embedding(10, 4, mask_zero=True), Block()
    self.encoder = ipu.GRU(4, "tanh", keras.activations.hard_sigmoid)
    self.decoder = stock.GRU(4, return_sequences=True)
    self.pool = stock.GlobalAveragePooling1D()

  def call(self, ids):
    x = self.block(self.words(ids))
    return self.pool(self.decoder(self.words(ids), self.encoder(x)))


def subclassed(ipu):
  model = Translator(ipu)
  model(IDS)
  model.compile(ipu.SGDIpuOptimizer(0.1), "mse")
  return model, [IDS]


def product(ipu):
  """Its `call` makes a merging layer each time."""
  ids = keras.Input((5,), dtype="int32")
  parts = [stock.Embedding(10, 4, mask_zero=masks)(ids) for masks in (0, 1)]
  pool = stock.GlobalAveragePooling1D()
  y = stock.Lambda(lambda xs: pool(stock.multiply(xs)))(parts)
  return keras.Model(ids, y), [IDS]


def video(ipu):
  """It relies on a default, and calls a function, that Keras 3 has changed."""
  model = keras.Sequential(
    [
      keras.Input((3, 4, 4, 2)),
      stock.ConvLSTM2D(2, 2, return_sequences=True),
      stock.ConvLSTM2D(
        2, 1, recurrent_activation="sigmoid", return_sequences=True
      ),
      stock.Bidirectional(stock.ConvLSTM2D(2, 2)),
      stock.Lambda(lambda x: keras.activations.hard_sigmoid(x)),
    ]
  )
  return model, [normal(4, 3, 4, 4, 2)]


MODELS = [
  tagger,
  nested,
  image,
  masked,
  masked_statistics,
  empty_rows,
  characters,
  two_heads,
  augmented,
  half,
]
# These load only into a model that this file has built.
NEEDING_CODE = [subclassed, product, video]


def arranged(model, inputs):
  """Returns flat inputs in the structure that a model takes."""
  return dict(zip("ab", inputs)) if len(inputs) > 1 else inputs[0]


def train(model, inputs):
  x = arranged(model, inputs)
  model.train_on_batch(x, tf.nest.map_structure(np.ones_like, model(x)))


def save(make, ipu, folder):
  model, inputs = make(ipu)
  random = np.random.default_rng(1)
  model.set_weights(
    [w + random.uniform(0, 0.5, w.shape) for w in model.get_weights()]
  )
  for _ in range(2 if model.optimizer else 0):
    train(model, inputs)
  if make in MODELS + old_masks.GRAPHS:
    model.save(f"{folder}/model.h5")
    model.save(f"{folder}/saved_model", save_traces=False)
  model.save_weights(f"{folder}/weights.h5")
  model.save_weights(f"{folder}/checkpoints/last")
  tf.train.Checkpoint(net=model, opt=model.optimizer or tf.Variable(0)).save(
    f"{folder}/loop/step"
  )
  outputs = {"predicted": model(arranged(model, inputs))}
  if model.optimizer:
    train(model, inputs)
    outputs["trained"] = model(arranged(model, inputs))
  np.savez(f"{folder}/inputs", *inputs)
  for name, values in outputs.items():
    np.savez(f"{folder}/{name}", *tf.nest.flatten(values))


if __name__ == "__main__":
  import graphcore

  for package, ipu in (("ours", OURS), ("graphcores", graphcore)):
    only_ours = NEEDING_CODE + old_masks.SUBCLASSED if ipu is OURS else []
    for make in MODELS + old_masks.GRAPHS + only_ours:
      folder = Path(sys.argv[1], package, make.__name__)
      folder.mkdir(parents=True)
      save(make, ipu, folder)
