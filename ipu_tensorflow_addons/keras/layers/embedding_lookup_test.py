import numpy as np
import pytest
import tensorflow as tf

from ipu_tensorflow_addons.keras.layers.embedding_lookup import Embedding
from ipu_tensorflow_addons.testing import arrays, device

IDS = np.array([[3, 1, 3, 0]], np.int32)
TABLE = arrays.normal(4, 2)


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint8", "float32"])
def test_takes_stock_weights_and_ids_of_any_dtype(dtype):
  stock, layer = tf.keras.layers.Embedding(4, 2), Embedding(4, 2)
  expected = stock(IDS)
  layer.build(IDS.shape)
  layer.set_weights(stock.get_weights())
  np.testing.assert_array_equal(device.run(layer, IDS.astype(dtype)), expected)


def test_mixed_precision_does_not_round_float_ids():
  layer = Embedding(
    5000, 1, dtype="mixed_float16", weights=[np.arange(5000)[:, None] % 2]
  )
  assert layer(np.array([[4097.0, 4098.0]], np.float32)).numpy().tolist() == [
    [[1], [0]]
  ]


def test_the_gradient_is_dense_and_sums_in_float32():
  layer = Embedding(2, 1, dtype="float16")
  with tf.GradientTape() as tape:
    rows = layer(np.ones((1, 4096), np.int32))
  gradient = tape.gradient(rows, layer.embeddings)
  assert isinstance(gradient, tf.Tensor)
  assert gradient.numpy().tolist() == [[0], [4096]]


def test_an_id_outside_the_table_gives_zeros():
  layer = Embedding(4, 2, serialization_factor=2, weights=[TABLE])
  layer.build((1, 3))
  layer.set_weights([TABLE])
  result = device.run(layer, np.array([[-1, 2, 4]], np.int32))
  np.testing.assert_array_equal(result[0], [[0, 0], TABLE[2], [0, 0]])


def test_mask_zero_reaches_later_layers():
  model = tf.keras.Sequential(
    [
      Embedding(4, 2, mask_zero=True, input_length=4, weights=[TABLE]),
      tf.keras.layers.GlobalAveragePooling1D(),
    ]
  )
  np.testing.assert_allclose(model(IDS)[0], TABLE[[3, 1, 3]].mean(0), atol=1e-6)


def test_regularizers_apply():
  penalty = tf.keras.regularizers.L1(1.0)
  layer = Embedding(4, 2, "ones", penalty, penalty)
  layer(IDS[:, :1])
  assert sorted(map(float, layer.losses)) == [2, 8]


@pytest.mark.parametrize(
  ("arguments", "ids", "words"),
  [
    ({}, IDS[0], r"should be a tensor of shape \[batch, input_length\]"),
    ({"input_length": 3}, IDS, "input_length=3"),
    (
      {"serialization_factor": 0},
      IDS,
      "serialization_factor has to be at least 1",
    ),
    (
      {"serialization_factor": 3},
      IDS,
      "must divide the size of the 0th dimension",
    ),
  ],
)
def test_refusals(arguments, ids, words):
  with pytest.raises(ValueError, match=words):
    Embedding(4, 2, **arguments)(ids)
