"""Masks pass through stacked layers. Keras 2 is the reference."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures  # noqa: F401

stock = tf.keras.layers


def test_padding_changes_nothing_after_several_sequence_layers():
  x = stock.Input((None,), dtype="int32")
  y = stock.GRU(2, return_sequences=True)(
    stock.Embedding(5, 2, mask_zero=True)(x)
  )
  lstm = stock.LSTM(2, return_sequences=True, return_state=True)
  y = stock.TimeDistributed(stock.Dense(2))(stock.Bidirectional(lstm)(y)[0])
  model = tf.keras.Model(x, stock.GlobalAveragePooling1D()(y))
  padded, bare = model(np.int32([[1, 2, 0, 0]])), model(np.int32([[1, 2]]))
  np.testing.assert_allclose(padded, bare, 1e-5)


@pytest.mark.parametrize("both_ways", [False, True])
def test_padding_changes_nothing_for_a_layer_that_is_given_a_state(both_ways):
  x = stock.Input((None,), dtype="int32")
  words = stock.Embedding(5, 2, mask_zero=True)(x)
  state = stock.GRU(2)(words)
  gru = stock.Bidirectional(layer=stock.GRU(2)) if both_ways else stock.GRU(2)
  model = tf.keras.Model(x, gru(words, initial_state=[state] * (1 + both_ways)))
  padded, bare = model(np.int32([[1, 2, 0, 0]])), model(np.int32([[1, 2]]))
  np.testing.assert_allclose(padded, bare, 1e-5)


def test_a_masked_loss_is_a_mean_over_all_places_and_a_metric_is_not():
  embedding = stock.Embedding(3, 1, "zeros", mask_zero=True)
  model = tf.keras.Sequential([stock.Input((4,), dtype="int32"), embedding])
  model.compile(tf.keras.optimizers.SGD(1.0), "mse", weighted_metrics=["mae"])
  targets = np.full((1, 4, 1), 3, "float32")
  loss, error = model.train_on_batch(np.int32([[1, 0, 0, 0]]), targets)
  np.testing.assert_allclose([loss, error], [9 / 4, 3], 1e-6)
  np.testing.assert_allclose(embedding.get_weights()[0], [[0], [6 / 4], [0]])
