import h5py
import numpy as np
import pytest
import tensorflow as tf

from ipu_tensorflow_addons.keras.layers.dense import Dense, SerialDense
from ipu_tensorflow_addons.keras.layers.f8_convert import (
  ConvertFromF8,
  ConvertToF8,
)
from ipu_tensorflow_addons.ops import f8_ops
from ipu_tensorflow_addons.testing import arrays, device, marks
from ipu_tensorflow_addons.testing.reference import f8 as reference

X = arrays.normal(2, 3, 5)
METADATA = f8_ops.create_metadata(f8_ops.Format.F143, -1)


@pytest.mark.parametrize(
  "make",
  [
    lambda: SerialDense(4, 3, "input_columns", "relu"),
    lambda: SerialDense(4, 5, "input_rows_kernel_columns", "relu"),
    lambda: SerialDense(4, 2, "kernel_rows", "relu"),
    lambda: Dense(4, activation="relu"),
  ],
)
def test_gives_what_stock_dense_does(make):
  stock, layer = tf.keras.layers.Dense(4, "relu"), make()
  for dense in (stock, layer):
    dense.build(X.shape)
  layer.set_weights(arrays.randomize_weights(stock))
  np.testing.assert_allclose(device.run(layer, X), stock(X), atol=1e-6)


def test_serial_dense_without_a_bias_starts_a_model_and_passes_masks():
  layer = SerialDense(4, 2, "kernel_rows", use_bias=False, input_dim=5)
  assert len(tf.keras.Sequential([layer]).weights) == 1
  assert layer.bias is None
  masked = tf.keras.layers.Masking()(X * [[1], [1], [0]])
  assert layer(masked)._keras_mask.numpy().tolist() == [[True, True, False]] * 2


@pytest.mark.parametrize(
  ("factor", "dimension", "words"),
  [
    (2, "input_columns", "to divide the columns dimension of 'a'"),
    (2, "input_rows_kernel_columns", "to divide the rows dimension of 'a'"),
    (3, "kernel_rows", "to divide the rows dimension of 'b'"),
    (0, "kernel_rows", "serialization_factor has to be at least 1"),
    (1, "rows", "Invalid serialization_dimension 'rows'"),
  ],
)
def test_refused_serialization(factor, dimension, words):
  with pytest.raises(ValueError, match=words):
    SerialDense(4, factor, dimension)(X)


@pytest.mark.parametrize(
  "make", [Dense, lambda n, **k: SerialDense(n, 1, "kernel_rows", **k)]
)
def test_refused_builds(make):
  with pytest.raises(TypeError, match="non-floating point dtype"):
    make(4, dtype="int32").build(X.shape)
  with pytest.raises(ValueError, match="last dimension should be defined"):
    make(4).build((2, None))


def test_other_refusals():
  with pytest.raises(TypeError, match="sparse inputs"):
    SerialDense(4, 1, "kernel_rows")(tf.sparse.from_dense(X[0]))
  with pytest.raises(ValueError, match=r"should be in the range \[-32, 31\]"):
    Dense(4, kernel_scale=32)
  layer = Dense(4)
  layer(f8_ops.convert_to_f8(X, METADATA))
  with pytest.raises(ValueError, match="built for 8-bit inputs"):
    layer(X)


def test_build_makes_the_8_bit_weights_from_the_kernel_initializer():
  initializer = tf.keras.initializers.Constant(0.3)
  layer = Dense(4, f8_ops.Format.F152, -1, kernel_initializer=initializer)
  layer.build([X.shape, ()])
  data, metadata, bias = layer.get_weights()
  assert (metadata.dtype, metadata.item(), bias.dtype) == (
    np.uint8,
    0x3F,
    np.float16,
  )
  np.testing.assert_array_equal(
    data, reference.encode(np.full((5, 4), 0.3), 0x3F)
  )
  assert [tuple(weight.shape) for weight in layer.trainable_weights] == [(4,)]


@pytest.mark.parametrize("container", [list, tuple, lambda packed: packed])
def test_any_pair_is_8_bit_and_the_bias_has_a_gradient(container):
  code_of_two = tf.keras.initializers.Constant(0x48)
  layer = Dense(4, kernel_data_initializer=code_of_two)
  packed = f8_ops.convert_to_f8(X, METADATA)
  with tf.GradientTape() as tape:
    result = layer(container(packed))
  expected = 2 * reference.table(METADATA)[packed.data.numpy()].sum(-1)
  np.testing.assert_allclose(result[..., 0], expected, rtol=1e-3)
  assert tape.gradient(result, layer.bias).numpy().tolist() == [6] * 4


@pytest.mark.parametrize(
  "make", [Dense, lambda n: SerialDense(n, 1, "kernel_rows")]
)
def test_attributes_take_effect_or_are_refused(make):
  layer = make(4)
  linear = layer(X)
  layer.activation = "tanh"
  np.testing.assert_allclose(layer(X), np.tanh(linear), atol=1e-6)
  layer.activation = tf.keras.activations.hard_sigmoid
  expected = tf.keras.activations.hard_sigmoid(linear)
  np.testing.assert_array_equal(layer(X), expected)
  with pytest.raises(AttributeError, match="`use_bias` cannot change"):
    layer.use_bias = False


@pytest.mark.parametrize(
  "make",
  [
    lambda: [SerialDense(4, 1, "kernel_rows", "tanh")],
    lambda: [Dense(4, activation="tanh", dtype="mixed_float16")],
    lambda: [ConvertToF8(), Dense(4, activation="tanh")],
    lambda: [ConvertToF8(), ConvertFromF8(), Dense(4, activation="tanh")],
  ],
)
def test_nan_in_masked_places_spoils_no_gradient(make):
  layers, mask = make(), np.array([[True, True, False]] * 2)

  def gradients(padding):
    x = tf.constant(np.where(mask[..., None], X, np.float32(padding)))
    x._keras_mask = tf.constant(mask)
    with tf.GradientTape() as tape:
      for layer in layers:
        x = layer(x, METADATA) if isinstance(layer, ConvertToF8) else layer(x)
      loss = tf.boolean_mask(x, x._keras_mask)
    return tape.gradient(loss, layers[-1].trainable_weights)

  for dirty, clean in zip(gradients(np.nan), gradients(0)):
    assert clean.numpy().all()
    np.testing.assert_array_equal(dirty, clean)


def f8_model(seed):
  """Returns a model with an 8-bit layer, and two more in an inner model."""

  def chain(*layers):
    inputs = x = tf.keras.Input((5,))
    for layer in layers:
      x = layer(ConvertToF8()(x, METADATA) if isinstance(layer, Dense) else x)
    return tf.keras.Model(inputs, x)

  def f8_dense(name, scale):
    return Dense(5, kernel_scale=scale - seed, name=name)

  stock = tf.keras.layers.Dense(5, name="stock")
  inner = chain(f8_dense("first", -1), stock, f8_dense("second", -2))
  model = chain(f8_dense("outer", 0), inner)
  arrays.randomize_weights(model, seed)
  return model


def reorder_as_graphcore_does(path):
  """Puts each layer's weights in the order in which they are made."""
  order = ["first", "stock", "second", "kernel_data", "kernel_metadata"]
  order += ["kernel", "bias"]

  def place(name):
    parts = tf.compat.as_str(name).split(":")[0].split("/")
    return [order.index(part) for part in parts if part in order]

  with h5py.File(path, "r+") as file:
    for group in file["model_weights"].values():
      names = sorted(group.attrs["weight_names"], key=place)
      group.attrs["weight_names"] = list(map(tf.compat.as_bytes, names))


@marks.exhaustive
@pytest.mark.parametrize("is_graphcores", [False, True])
def test_an_h5_file_loads_in_either_order(is_graphcores, tmp_path):
  path, model = str(tmp_path / "model.h5"), f8_model(0)
  model.save(path)
  if is_graphcores:
    reorder_as_graphcore_does(path)
  copies = [f8_model(1), tf.keras.models.load_model(path)]
  copies[0].load_weights(path)
  for copy in copies:
    for result, expected in zip(copy.get_weights(), model.get_weights()):
      np.testing.assert_array_equal(result, expected)
