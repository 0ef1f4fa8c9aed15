import json

import h5py
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from ipu_tensorflow_addons.keras.layers.normalization import (
  GroupNormalization,
  InstanceNormalization,
  LayerNormalization,
)
from ipu_tensorflow_addons.testing import arrays, device, marks, properties
from ipu_tensorflow_addons.testing.reference import normalization as reference

NORMS = [GroupNormalization, InstanceNormalization, LayerNormalization]


def with_random_weights(layer, x):
  layer.build(x.shape)
  return arrays.randomize_weights(layer)


@marks.exhaustive
@properties.quick
@given(
  data=st.data(), shape=st.lists(st.integers(1, 4), min_size=1, max_size=4)
)
def test_layer_norm_over_any_axes(data, shape):
  axes = data.draw(
    st.lists(st.sampled_from(range(-len(shape), 0)), min_size=1, unique=True)
  )
  x = arrays.normal(*shape)
  layer = LayerNormalization(axes, epsilon=0.01)
  gamma, beta = with_random_weights(layer, x)
  assert gamma.shape == tuple(shape[axis] for axis in axes)
  assert layer.axis == sorted(axis % len(shape) for axis in axes)
  expected = reference.layer_norm(x, gamma, beta, axes, 0.01)
  np.testing.assert_allclose(device.run(layer, x), expected, atol=1e-5)


@marks.exhaustive
@properties.quick
@given(
  groups=st.sampled_from([1, 2, 3, 6]),
  axis=st.sampled_from([1, -1]),
  strided=st.booleans(),
  spatial=st.lists(st.integers(1, 3), max_size=3),
  batch=st.integers(1, 3),
)
def test_group_norm_in_any_layout(groups, axis, strided, spatial, batch):
  x = np.moveaxis(arrays.normal(batch, *spatial, 6), -1, axis)
  layer = GroupNormalization(groups, axis, strided_channel_grouping=strided)
  gamma, beta = with_random_weights(layer, x)
  expected = reference.group_norm(x, gamma, beta, groups, axis, strided)
  np.testing.assert_allclose(device.run(layer, x), expected, atol=1e-4)


def test_layer_norm_has_stock_keras_weights_values_and_gradients():
  x = arrays.normal(2, 3, 4)
  ours, stock = (
    LayerNormalization([1, 2]),
    tf.keras.layers.LayerNormalization([1, 2]),
  )
  ours.build(x.shape)
  ours.set_weights(with_random_weights(stock, x))

  def value_and_gradients(x, layer):
    with tf.GradientTape() as tape:
      tape.watch(x)
      y = layer(x)
      loss = tf.reduce_sum(tf.sin(y))
    return [y, *tape.gradient(loss, [x, *layer.trainable_weights])]

  expected = value_and_gradients(tf.constant(x), stock)
  for a, b in zip(device.run(value_and_gradients, x, layer=ours), expected):
    np.testing.assert_allclose(a, b, atol=1e-5)


@pytest.mark.parametrize("norm", NORMS)
def test_weights_start_as_ones_and_zeros(norm):
  layer = norm()
  layer.build((None, 3, 4))
  np.testing.assert_array_equal(layer.get_weights(), [np.ones(4), np.zeros(4)])


@pytest.mark.parametrize("absent", ["center", "scale"])
def test_an_absent_weight_is_neutral(absent):
  x = arrays.normal(2, 4)
  layer = LayerNormalization(**{absent: False})
  (weight,) = with_random_weights(layer, x)
  gamma, beta = (
    (weight, np.zeros(4)) if absent == "center" else (np.ones(4), weight)
  )
  expected = reference.layer_norm(x, gamma, beta)
  np.testing.assert_allclose(device.run(layer, x), expected, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "mixed_float16"])
def test_large_and_constant_values_in_float16(dtype):
  x = np.stack([np.full(20001, 60000), np.linspace(-6e4, 6e4, 20001)])
  x = x.astype(np.float16)
  result = LayerNormalization(dtype=dtype)(x)
  assert result.dtype == tf.float16
  expected = reference.layer_norm(x, np.ones(20001), np.zeros(20001))
  np.testing.assert_allclose(result, expected, atol=2e-3)


@pytest.mark.parametrize("norm", NORMS)
def test_the_batch_and_other_sizes_may_be_unknown(norm):
  inputs = tf.keras.Input((None, 4))
  model = tf.keras.Model(inputs, norm()(inputs))
  step = tf.function(model, input_signature=[tf.TensorSpec([None, None, 4])])
  x = arrays.normal(3, 5, 4)
  np.testing.assert_allclose(step(x), norm()(x), atol=1e-6)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("shape", [(2, 4, 4), (2, 8)])
def test_a_built_layer_refuses_another_rank_or_width(norm, shape):
  layer = norm()
  layer(tf.ones([2, 4]))
  with pytest.raises(ValueError, match="incompatible"):
    layer(tf.ones(shape))


def test_an_unsorted_axis_reloads_with_the_same_weights():
  x = arrays.normal(2, 3, 4)
  layer = LayerNormalization([2, 1], name="n")
  weights = with_random_weights(layer, x)
  copy = LayerNormalization.from_config(
    json.loads(json.dumps(layer.get_config()))
  )
  copy.build(x.shape)
  copy.set_weights(weights)
  assert copy.name == "n"
  np.testing.assert_array_equal(copy(x), layer(x))


def test_regularizers_and_constraints_apply():
  layer = LayerNormalization(
    gamma_regularizer=tf.keras.regularizers.L2(0.5), beta_constraint="non_neg"
  )
  layer(arrays.normal(2, 4))
  assert float(sum(layer.losses)) == pytest.approx(0.5 * 4)
  assert float(layer.beta.constraint(tf.constant(-1.0))) == 0


@pytest.mark.parametrize(
  ("make", "shape", "words"),
  [
    (GroupNormalization, None, "undefined rank"),
    (
      lambda: GroupNormalization(0),
      (2, 4),
      "`groups` must be a positive integer",
    ),
    (
      lambda: GroupNormalization(channels_axis=2),
      (2, 4),
      "Axis is out of bounds",
    ),
    (lambda: GroupNormalization(8), (2, 4), "Invalid groups"),
    (lambda: GroupNormalization(3), (2, 4), "not commensurate with"),
    (lambda: InstanceNormalization(2), (2, 4, 4, 4), "Unsupported data format"),
    (
      lambda: LayerNormalization("1"),
      (2, 4),
      "Expected an int or a list/tuple",
    ),
    (lambda: LayerNormalization(2), (2, 4), "Invalid axis"),
    (lambda: LayerNormalization([1, -1]), (2, 4), "Duplicate axis"),
    (LayerNormalization, (2, None), "Input shape .* has unknown dimensions"),
  ],
)
def test_refusals(make, shape, words):
  with pytest.raises(ValueError, match=words):
    make().build(shape)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "bfloat16"])
@pytest.mark.parametrize("norm", NORMS)
def test_mixed_precision_takes_inputs_beyond_float16s_range(norm, dtype):
  x = tf.cast([[[6e4, 6e4], [8e4, 8e4]], [[8e4, 8e4], [6e4, 6e4]]], dtype)
  arguments = {"axis": 1} if norm is LayerNormalization else {}
  result = norm(dtype="mixed_float16", **arguments)(x)
  assert result.dtype == tf.float16
  assert result.numpy()[..., 0].tolist() == [[-1, 1], [1, -1]]


@pytest.mark.parametrize("real", [slice(0, 3), slice(5, 8)])
@pytest.mark.parametrize("norm", NORMS)
def test_a_padded_sequence_gives_what_it_would_alone(norm, real):
  x, layer = np.zeros((2, 8, 4), np.float32), norm(epsilon=0.0)
  x[0, real] = 100 + arrays.normal(3, 4)  # The other sequence is all padding.
  model = tf.keras.Sequential(
    [tf.keras.Input((None, 4)), tf.keras.layers.Masking(), layer]
  )
  _, beta = arrays.randomize_weights(model)
  expected = np.broadcast_to(beta, x.shape).copy()
  expected[:1, real] = layer(x[:1, real])
  np.testing.assert_allclose(device.run(model, x), expected, atol=1e-4)


def test_a_layer_norm_over_time_leaves_out_masked_steps():
  x, layer = arrays.normal(1, 5, 4), LayerNormalization([1, 2])
  result = layer(x, mask=tf.constant([[True] * 3 + [False] * 2]))
  expected = reference.layer_norm(x[:, :3], np.ones(12), np.zeros(12), [1, 2])
  np.testing.assert_allclose(result[:, :3], expected, atol=1e-5)


@pytest.mark.parametrize("norm", NORMS)
def test_a_mask_of_other_axes_is_refused(norm):
  with pytest.raises(ValueError, match="must have the leading axes"):
    norm()(tf.ones([2, 4]), mask=tf.ones([2, 3], tf.bool))


@pytest.mark.parametrize("has_weights", [True, False])
@pytest.mark.parametrize("writer", ["Graphcore", "0.1.0", "this release"])
def test_several_axes_load_from_an_h5_file(writer, has_weights, tmp_path):
  layer = LayerNormalization([1, 2], center=has_weights, scale=has_weights)
  model = tf.keras.Sequential([tf.keras.Input((3, 4)), layer])
  arrays.randomize_weights(model)
  path, custom_objects = str(tmp_path / "model.h5"), {}
  model.save(path)
  with h5py.File(path, "r+") as file:
    config = json.loads(file.attrs["model_config"])
    entry = config["config"]["layers"][-1]
    if writer == "0.1.0":
      entry["config"]["axes"] = [1, 2]
    elif writer == "Graphcore":
      custom_objects["LayerNormalization"] = LayerNormalization
      entry.pop("registered_name", None)
      entry.pop("module", None)
      entry["class_name"] = "LayerNormalization"
      for key in ("name", "dtype"):
        del entry["config"][key]
    file.attrs["model_config"] = json.dumps(config)
  loaded = tf.keras.models.load_model(path, custom_objects)
  x = arrays.normal(2, 3, 4)
  np.testing.assert_array_equal(loaded(x), model(x))
