"""Models for `old_models` to save, whose masks meet an IPU layer or end."""

import numpy as np
import tensorflow as tf
from tensorflow import keras

stock = keras.layers
ops = getattr(keras, "ops", tf)
IDS = np.int32([[3, 1, 4, 1, 5], [9, 2, 6, 0, 0], [5, 0, 0, 0, 0]])


class Words(stock.Layer):
  """Makes its own mask."""

  def __init__(self, **kwargs):
    super().__init__(**kwargs)
    self.table = stock.Embedding(10, 4)

  def call(self, ids):
    return self.table(ids)

  def compute_mask(self, ids, mask=None):
    return ops.not_equal(ids, 0)


def block_class(ipu):
  class Block(stock.Layer):
    def __init__(self, **kwargs):
      super().__init__(**kwargs)
      self.norm = ipu.LayerNormalization()

    def call(self, x):
      x = self.norm(x)
      return stock.GlobalAveragePooling1D()(x) if len(x.shape) > 2 else x

  return Block


def _on_ids(compute):
  ids = keras.Input((5,), dtype="int32")
  return keras.Model(ids, compute(ids)), [IDS]


def _masked(ids):
  return stock.Embedding(10, 4, mask_zero=True)(ids)


def own_source(ipu):
  def compute(ids):
    x = stock.Add()([Words()(ids), stock.Embedding(10, 4)(ids)])
    return stock.GRU(2)(ipu.Dropout(0.0)(x)) + stock.GRU(2)(x)

  return _on_ids(compute)


def argument(ipu):
  def compute(ids):
    gru = stock.GRU(2, return_sequences=True)
    x = gru(stock.Embedding(10, 4)(ids), mask=ids > 0)
    return stock.GRU(2)(ipu.Dropout(0.0)(x))

  return _on_ids(compute)


def in_a_block(ipu):
  return _on_ids(lambda ids: block_class(ipu)()(_masked(ids)))


def pooled(ipu):
  def compute(ids):
    x = ipu.Dropout(0.0)(stock.GRU(4)(_masked(ids)))
    x = keras.Sequential([stock.Dense(4), ipu.LayerNormalization()])(x)
    return block_class(ipu)()(x)

  return _on_ids(compute)


def _subclassed(ipu, recurrent):
  class Tagger(keras.Model):
    def __init__(self):
      super().__init__()
      self.table = stock.Embedding(10, 4)
      self.first = recurrent(2, return_sequences=True)
      self.dropout = ipu.Dropout(0.0)
      self.last = stock.GRU(2)

    def call(self, ids):
      x = self.first(self.table(ids), mask=ids > 0)
      return self.last(self.dropout(x))

  model = Tagger()
  model(IDS)
  return model, [IDS]


def in_code(ipu):
  return _subclassed(ipu, stock.GRU)


def our_mask(ipu):
  """Graphcore's GRU would have refused its mask."""
  return _subclassed(ipu, ipu.GRU)


def classifier(ipu):
  """Only its code shows that its mask ends before the Dropout."""

  class Classifier(keras.Model):
    def __init__(self):
      super().__init__()
      self.table = stock.Embedding(10, 4, mask_zero=True)
      self.gru, self.dropout = stock.GRU(2), ipu.Dropout(0.0)

    def call(self, ids):
      return self.dropout(self.gru(self.table(ids)))

  model = Classifier()
  model(IDS)
  return model, [IDS]


GRAPHS = [own_source, argument, in_a_block, pooled]
SUBCLASSED = [in_code, our_mask, classifier]
