"""The operations that the conformance table does not reach."""

import math
import warnings

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from conformance.fixtures import ipu
from ipu_tensorflow_addons.backends.poplar import device
from ipu_tensorflow_addons.ipu_model.ipu.ops import gen_popnn_ops
from ipu_tensorflow_addons.keras.layers import rnn
from ipu_tensorflow_addons.testing import arrays, marks
from ipu_tensorflow_addons.testing.reference import normalization

X = arrays.normal(4, 6)


@pytest.fixture(
  autouse=True, params=[False, pytest.param(True, marks=marks.exhaustive)]
)
def has_dimensions(request):
  """TensorFlow 1 programs have shapes whose sizes are not integers."""
  if request.param:
    tf.compat.v1.disable_v2_tensorshape()
  yield
  tf.compat.v1.enable_v2_tensorshape()


def run(function, *inputs):
  return fixtures.strategy().run(
    tf.function(function, autograph=False), list(map(tf.constant, inputs))
  )


@pytest.mark.parametrize(
  ("op", "expected"),
  [
    (
      ipu.nn_ops.gelu,
      X / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (X + 0.044715 * X**3))),
    ),
    (
      lambda x: ipu.nn_ops.gelu(x, False),
      X / 2 * (1 + np.vectorize(math.erf)(X / 2**0.5)),
    ),
    (ipu.nn_ops.swish, X / (1 + np.exp(-X))),
    (ipu.nn_ops.hard_sigmoid, np.clip(0.2 * X + 0.5, 0, 1)),
    (ipu.nn_ops.softmax, np.exp(X) / np.exp(X).sum(1, keepdims=True)),
    (
      lambda x: ipu.math_ops.serialized_matmul(
        x, x, 2, "b_rows", transpose_b=True
      ),
      X @ X.T,
    ),
    (
      lambda x: ipu.math_ops.segment_sum(x, [0, 0, 0, 2], 3),
      [X[:3].sum(0), 0 * X[0], X[3]],
    ),
    (lambda x: ipu.embedding_ops.embedding_lookup(x, [3, 0]), X[[3, 0]]),
    (
      lambda x: ipu.slicing_ops.sequence_slice(
        -x, x, [2, 1], [2, 0], [0, 3], False
      ),
      [X[2], X[3], -X[2], X[0]],
    ),
    (ipu.outlined_function(unique_sharding=True)(lambda x: 2 * x), 2 * X),
    (
      lambda x: ipu.image_ops.normalise_image(
        x[:, :3], [1, 2, 3], [4, 5, 6], 2
      ),
      np.pad((2 * X[:, :3] - [1, 2, 3]) * [4, 5, 6], [(0, 0), (0, 1)]),
    ),
  ],
)
def test_values(op, expected):
  np.testing.assert_allclose(run(op, X), expected, atol=1e-5)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_group_norm_from_its_statistics(layout):
  def normalize(x):
    options = {"data_format": layout, "epsilon": 0.1, "num_groups": 2}
    statistics = gen_popnn_ops.popnn_group_norm_statistics(x, **options)
    return gen_popnn_ops.popnn_group_norm_inference(
      x, X[0], X[1], *statistics, **options
    )

  x = arrays.normal(2, 6, 6)
  expected = normalization.group_norm(
    x, X[0], X[1], 2, 1 if layout == "NCHW" else -1, epsilon=0.1
  )
  np.testing.assert_allclose(run(normalize, x), expected, atol=1e-5)


def test_refusals():
  steps = X[None]
  with pytest.raises(tf.errors.NotFoundError, match="no CPU kernel"):
    ipu.nn_ops.gelu(X)
  with pytest.raises(LookupError, match="No gradient"):
    run(lambda x: tf.gradients(ipu.rand_ops.dropout(x, ref=False), x), X)
  layer = rnn.GRU(2)
  layer.build(steps.shape)
  with pytest.raises(ValueError, match="is_training must be set to True"):
    run(lambda x: tf.gradients(layer(x, training=False), x), steps)
  layer.options = {"availableMemoryProportion": -1}
  with pytest.raises(
    tf.errors.InternalError, match="greater than or equal to 0"
  ):
    run(layer, steps)


def test_a_form_that_poplar_lacks_is_portable_after_one_warning():
  device._warn_once.cache_clear()
  layer, mask = rnn.GRU(2), np.array([[True, False, True, False]])
  expected = layer(X[None], mask=tf.constant(mask))
  with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for _ in range(2):
      result = run(lambda x, mask: layer(x, mask=mask), X[None], mask)
  np.testing.assert_allclose(result, expected, atol=1e-6)
  assert sum("Poplar has no masks" in str(w.message) for w in caught) == 1


ROWS = np.arange(1, 7, dtype=np.float32).reshape(6, 1)


def test_runs_of_rows_are_packed_and_unpacked():
  slicing = ipu.slicing_ops
  packed = run(
    lambda x: slicing.sequence_slice_pack(-x, x, [2, 1], [3, 0], False), ROWS
  )
  assert np.ravel(packed).tolist() == [3, -2, -3, 1, 2, -6]
  unpacked = run(
    lambda x: slicing.sequence_slice_unpack(x, [2, 1], [4, 1], 3), ROWS
  )
  assert np.ravel(unpacked).tolist() == [5, 6, 2]


@pytest.mark.parametrize(
  ("zero_unused", "expected"), [(True, [0, 5, 0]), (False, [1, 5, 3])]
)
def test_the_gradient_of_a_slice_is_dense(zero_unused, expected):
  def gradient(x):
    y = ipu.slicing_ops.sequence_slice(
      tf.zeros([1, 1]), x, [1], [1], [0], zero_unused
    )
    return tf.gradients(5 * y, x)[0]

  assert run(gradient, ROWS[:3]).numpy().ravel().tolist() == expected


@pytest.mark.parametrize("is_absolute", [False, True])
def test_histograms(is_absolute):
  statistics, levels = ipu.statistics_ops, np.float32([-1, 0, X[0, 0], 1.5])
  levels.sort()
  values = np.abs(X.ravel()) if is_absolute else X.ravel()
  counts = np.bincount(np.digitize(values, levels), minlength=5)
  found = run(
    lambda x: statistics.histogram_update(tf.ones(5), x, levels, is_absolute),
    X.ravel(),
  )
  np.testing.assert_array_equal(found, counts + 1)
  np.testing.assert_allclose(
    statistics.histogram_normalize(found), (counts + 1) / 29
  )
  np.testing.assert_allclose(
    statistics.fixed_width_bins(X, 3),
    np.linspace(X.min(), X.max(), 3),
    atol=1e-6,
  )


@pytest.mark.parametrize(
  ("name", "options", "groups", "scope"),
  [
    ("group_norm", {"groups": 3}, 3, "GroupNorm"),
    ("layer_norm", {"channels_axis": 1}, 1, "LayerNorm"),
    ("instance_norm", {}, 6, "InstanceNorm"),
  ],
)
def test_norms_make_their_variables(name, options, groups, scope):
  tf1, x = tf.compat.v1, arrays.normal(2, 6, 6)
  initializers = {"gamma": tf1.constant_initializer(X[0])}
  fixtures.strategy()
  with fixtures.session() as session:
    norm = getattr(ipu.normalization_ops, name)
    (y,) = fixtures.compiled(
      lambda x: norm(x, param_initializers=initializers, **options), x
    )
    names = [variable.op.name for variable in tf1.trainable_variables()]
    session.run(tf1.global_variables_initializer())
    found = session.run(y)
  assert names == [f"{scope}/beta", f"{scope}/gamma"]
  axis = options.get("channels_axis", -1)
  expected = normalization.group_norm(
    x, X[0], 0 * X[0], groups, axis, epsilon=1.53e-5
  )
  np.testing.assert_allclose(found, expected, atol=1e-4)


def test_sampled_losses_keep_accidental_hits():
  candidates, counts = [1, 3], np.float32([0.5, 0.25])
  sampled = (tf.constant(candidates, tf.int64), tf.constant([[0.5]]), counts)

  def losses(weights, x):
    arguments = (
      [weights, None],
      X[:, 0],
      tf.constant([[1]]),
      x,
      2,
      4,
      1,
      sampled,
    )
    softmax = ipu.nn_ops.sampled_softmax_loss(*arguments)
    assert isinstance(tf.gradients(softmax, weights)[0], tf.Tensor)
    return softmax, ipu.nn_ops.nce_loss(*arguments)

  ids = [1, *candidates]
  logits = X[ids].astype(float) @ X[0] + X[ids, 0] - np.log([0.5, *counts])
  softmax, nce = run(losses, X, X[:1])
  np.testing.assert_allclose(
    softmax, [np.log(np.exp(logits).sum()) - logits[0]], rtol=1e-5
  )
  np.testing.assert_allclose(
    nce, [np.log1p(np.exp(logits * [-1, 1, 1])).sum()], rtol=1e-5
  )


def test_an_8_bit_convolution_with_channels_first():
  f8, signal = ipu.f8_ops, np.float32([[[1, 2, 3, 4, 6, 8, 12]]])

  def convolve(x):
    metadata = f8.create_metadata(f8.Format.F143)
    kernel = f8.convert_to_f8([[[1.0]], [[-2.0]]], metadata)
    return f8.f8_conv_1d(
      f8.convert_to_f8(x, metadata), kernel, 2, "VALID", "NCW", 2
    )

  result = run(convolve, signal)
  assert result.dtype == tf.float16
  np.testing.assert_array_equal(
    result, signal[..., :-2:2] - 2 * signal[..., 2::2]
  )


def test_convolutions_that_a_cpu_may_lack():
  def gradients(x, w):
    return tf.gradients(tf.nn.conv2d(x, w, 1, "VALID"), [x, w])

  x, w = np.ones([1, 1, 1, 6], np.float32), np.ones([1, 1, 3, 2], np.float32)
  for found, expected in zip(run(gradients, x, w), (x, w)):
    np.testing.assert_array_equal(found, expected)
  first = run(
    lambda x: tf.nn.conv2d(x, w, 1, "VALID", "NCHW"), X.reshape(2, 3, 2, 2)
  )
  np.testing.assert_allclose(
    first[:, 0], X.reshape(2, 3, 2, 2).sum(1), atol=1e-6
  )


def test_a_fifo_delays_and_an_accumulator_scales():
  def body(digits, _):
    step = ipu.internal_ops.get_current_iteration_counter() + 1
    x = tf.cast(step, tf.float32)
    ((total, _),) = ipu.op_util.accumulate_gradients([(x, x)], None, 0.5, 2)
    return 10 * digits + ipu.internal_ops.fifo(step, 2), total

  digits, total = run(lambda: ipu.loops.repeat(5, body, [9, 0.0]))
  assert digits == 900123
  assert total == sum(2 * step / 2 ** (5 - step) for step in range(1, 6))


def test_small_operations(capfd):
  def program(x):
    ipu.internal_ops.print_tensor(x[0], "first")
    twice = ipu.custom_ops.codelet_expression_op(
      lambda a, b: abs(~a) * ipu.vertex_edsl.constant(2) - b, x, 1
    )
    gelu_gradient = tf.gradients(ipu.nn_ops.gelu(x), x)[0]
    return ipu.control_flow_ops.barrier({"a": twice, "b": gelu_gradient})

  results = run(program, np.float16([-1000, 1000]))
  assert [y.numpy().tolist() for y in results.values()] == [[1999] * 2, [0, 1]]
  assert "first: -1000" in capfd.readouterr().err


def convolve_twice(x):
  image = tf.reshape(x, [1, 1, -1, 1])
  once = tf.nn.conv2d(image, tf.ones([1] * 4), 1, "SAME")
  return tf.nn.conv2d(once, tf.ones([1] * 4), 1, "SAME")


@pytest.mark.parametrize(
  ("op", "error", "words"),
  [
    (
      ipu.nn_ops.multi_conv(convolve_twice),
      tf.errors.FailedPreconditionError,
      "independent of each other",
    ),
    (ipu.nn_ops.multi_conv(options=1)(tf.abs), TypeError, "to be a `dict`"),
    (
      lambda x: ipu.outlined_function(tf.transpose)(x, tf.constant([1, 0])),
      tf.errors.InvalidArgumentError,
      "compile-time constant",
    ),
    (
      lambda x: ipu.image_ops.normalise_image(x, [0] * 3, [1] * 3),
      tf.errors.InvalidArgumentError,
      "has 6 channels",
    ),
    (
      lambda x: ipu.math_ops.segment_sum(tf.cast(x, tf.int64), [0] * 4, -2),
      ValueError,
      "greater than 0",
    ),
    (lambda x: ipu.statistics_ops.histogram(x, [0.0]), ValueError, "rank-1"),
    (
      lambda x: tf.gradients(ipu.statistics_ops.histogram(x[0], [0.0]), x),
      LookupError,
      "No gradient",
    ),
    (
      lambda x: ipu.normalization_ops.group_norm(x, 4),
      ValueError,
      "not commensurate",
    ),
    (
      lambda x: ipu.embedding_ops.embedding_lookup(x, [0], 3),
      ValueError,
      r"\(3\) must divide",
    ),
  ],
)
def test_refused_arguments(op, error, words):
  with pytest.raises(error, match=words):
    run(lambda x: op(x), X)


def test_levels_span_the_whole_range_of_float16():
  levels = ipu.statistics_ops.fixed_width_bins(np.float16([-6e4, 1, 6e4]), 5)
  np.testing.assert_array_equal(levels, np.linspace(-6e4, 6e4, 5).astype("e"))
