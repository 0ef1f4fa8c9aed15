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


@pytest.mark.parametrize(
  ("dtype", "outside"),
  [
    ("int32", [-1, 4]),
    ("int64", [2**32 + 3, 3 - 2**32, -(2**63)]),
    ("uint32", [2**32 - 1]),
    ("uint64", [2**32 + 3, 2**63 + 3]),
    ("int8", [-128]),
    ("float16", [np.nan, np.inf, -1]),
    ("float32", [np.nan, -np.inf, 2.0**32]),
  ],
)
def test_an_id_outside_the_table_gives_zeros(dtype, outside):
  layer, ids = Embedding(4, 2), np.array([[2, *outside]], dtype)
  layer.build(ids.shape)
  layer.set_weights([TABLE])
  expected = [TABLE[2]] + [[0, 0]] * len(outside)
  np.testing.assert_array_equal(layer(ids)[0], expected)
  compiled = tf.function(layer, jit_compile=True)
  np.testing.assert_array_equal(compiled(tf.constant(ids))[0], expected)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_a_model_with_no_input_does_not_round_ids(policy):
  layer = Embedding(5000, 1, dtype=policy)
  model, ids = tf.keras.Sequential([layer]), np.array([[4097, 4098]])
  model(ids)
  layer.set_weights([np.arange(5000)[:, None] % 2])
  for each in (model, tf.keras.models.clone_model(model)):
    each(ids)
    each.set_weights(model.get_weights())
    assert tf.cast(each(ids), tf.int32).numpy().tolist() == [[[1], [0]]]


def test_a_model_that_would_round_ids_is_refused():
  ids = tf.keras.layers.Activation(None, dtype="float16")(tf.keras.Input((2,)))
  assert tuple(Embedding(2049, 1)(ids).shape) == (None, 2, 1)
  with pytest.raises(ValueError, match="rounds those above 2048"):
    Embedding(2050, 1)(ids)


def test_attributes_take_effect_or_are_refused():
  layer = Embedding(4, 2)
  layer(IDS)
  layer.mask_zero = True
  np.testing.assert_array_equal(layer(IDS)._keras_mask, IDS != 0)
  with pytest.raises(AttributeError, match="`input_dim` cannot change"):
    layer.input_dim = 5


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
