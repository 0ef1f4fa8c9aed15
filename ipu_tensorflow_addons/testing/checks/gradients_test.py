import hypothesis
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import strategies

from conformance import planted, suites
from ipu_tensorflow_addons.testing import check_gradients, marks, properties
from ipu_tensorflow_addons.testing.arrays import normal

each_dtype = suites.each("dtype", ["float64", "float32"], quick=["float32"])
each_function = suites.each("name", planted.FUNCTIONS, quick=["matmul", "relu"])


def one_percent(fn, place=0):
  return planted.plant(fn, planted.FAULTS["1% too large"], place)


@each_dtype
@each_function
def test_correct_code_passes_and_one_percent_does_not(name, dtype):
  function = planted.FUNCTIONS[name]
  arrays = function.arrays(dtype, seed=1)
  check_gradients(tf.function(function.fn), arrays)
  for place in range(len(arrays)):
    faulty = tf.function(one_percent(function.fn, place))
    with pytest.raises(AssertionError, match=f"argument {place} is wrong"):
      check_gradients(faulty, arrays)


@marks.exhaustive
@properties.quick
@hypothesis.given(
  strategies.sampled_from(list(planted.FUNCTIONS.values())),
  strategies.sampled_from(["float64", "float32", "float16"]),
  strategies.integers(0, 2**32),
)
def test_correct_code_passes_for_any_seed(function, dtype, seed):
  check_gradients(function.fn, function.arrays(dtype, seed), seed=seed)


@each_dtype
@pytest.mark.parametrize(
  ("fn", "scale"),
  [(tf.exp, 1e-6), (tf.math.log, 1e-6), (tf.sqrt, 1e6), (tf.sin, 0)],
)
def test_inputs_of_any_size(fn, scale, dtype):
  x = scale * np.linspace(0.5, 2, 6, dtype=dtype)
  check_gradients(fn, [x])
  with pytest.raises(AssertionError, match="wrong"):
    check_gradients(one_percent(fn), [x])


@pytest.mark.parametrize(
  ("fn", "x"),
  [
    (tf.nn.relu, np.zeros(4, np.float32)),
    (lambda x: (x + 1e4) - 1e4, normal(5)),
    (lambda x: tf.nn.softmax(normal(4) + x), normal(1)),
    (lambda x: tf.cast(tf.sin(tf.cast(x, "float32")), x.dtype), np.arange(4.0)),
    (lambda x: tf.nn.softmax(x), np.array([1, -np.inf, 2])),
    (lambda x: x[x > 0], np.array([1, -1, 1e-3])),
    (tf.linalg.cholesky, np.array([[1e-3]])),
    (tf.sin, np.zeros((0, 3))),
  ],
)
def test_awkward_but_correct(fn, x):
  check_gradients(fn, x)


@marks.exhaustive
@each_dtype
@pytest.mark.parametrize(
  "masks", [[0, 0, 0, -1e4], [0, 0, -1e9, -1e9], [0, 0, -1e30, -1e30]]
)
def test_masked_logits_hide_nothing(masks, dtype):
  masks = np.array(masks, dtype)
  x = normal(3, 4).astype(dtype)
  for fn, logits in [
    (tf.nn.softmax, x + masks),
    (lambda x: tf.nn.log_softmax(x + masks), x),
  ]:
    check_gradients(fn, [logits])
    with pytest.raises(AssertionError, match="wrong"):
      check_gradients(one_percent(fn), [logits])


@pytest.mark.parametrize(
  "fn",
  [lambda x: tf.reduce_sum(x**1.5), lambda x: x + np.nan],
)
def test_a_check_that_could_not_have_failed_says_so(fn):
  with pytest.warns(UserWarning, match="argument 0 could not be judged"):
    check_gradients(fn, [np.array([0, 1.3, 2.4, 3.6], np.float32)])


@pytest.mark.filterwarnings("error:The gradient")
def test_a_gradient_of_zero_is_not_in_doubt():
  check_gradients(lambda x, y: tf.nn.softmax(x + y), [normal(4), normal(1)])


def test_the_worst_element_is_named_with_both_values():
  factors = np.ones((30, 40))
  factors[17, 23] = 2
  fn = planted.plant(tf.sin, lambda g: g * factors)
  with pytest.raises(AssertionError, match=r"element found is \[17, 23\]") as e:
    check_gradients(fn, [np.zeros((30, 40))])
  claimed, measured = (
    float(str(e.value).split(word)[1].split()[0])
    for word in (" gives ", " give ")
  )
  assert claimed == pytest.approx(2 * measured, rel=1e-5)


def test_the_cost_does_not_grow_with_the_size():
  def calls(size):
    seen = []
    check_gradients(lambda x: seen.append(x.shape) or tf.sin(x), [normal(size)])
    return len(seen)

  assert calls(100_000) == calls(1000)


def test_nests_integers_and_constants():
  def fn(batch, ids, power, spoil):
    rows = tf.gather(spoil(batch["tables"][1]), ids) ** power
    return {"sum": rows + batch["tables"][0], "ids": ids, "nothing": None}

  arguments = [{"tables": (normal(3), normal(4, 3))}, np.array([1, 1, 2]), 2]
  check_gradients(fn, [*arguments, tf.identity])
  with pytest.raises(AssertionError, match=r"argument 0\['tables'\]\[1\] is"):
    check_gradients(fn, [*arguments, one_percent(tf.identity)])


def test_sparse_and_ragged_arguments():
  sparse = tf.sparse.from_dense(normal(3, 4).clip(0))
  check_gradients(tf.sparse.sparse_dense_matmul, [sparse, normal(4, 2)])
  check_gradients(lambda x: x * x, [tf.ragged.constant([[1.0, 2.0], [3.0]])])


def test_a_tensor_that_is_passed_twice_is_two_arguments():
  x = tf.constant(normal(3))
  check_gradients(tf.multiply, [x, x])


@pytest.mark.parametrize(
  ("fn", "words"),
  [
    (tf.stop_gradient, "argument 0 is missing"),
    (lambda x: np.sin(x.numpy()), "argument 0 is missing"),
    (lambda x: tf.numpy_function(np.sin, [x], x.dtype), "is missing"),
    (
      lambda x: tf.where(x > 0, tf.math.log(x), 0),
      r"not finite. It is nan at element \[1\], whose value is 0",
    ),
    (planted.plant(tf.sin, tf.reduce_sum), "shape is"),
  ],
)
def test_missing_and_broken_gradients(fn, words):
  with pytest.raises(AssertionError, match=words):
    check_gradients(fn, [np.array([1, 0], np.float32)])


def test_an_unused_argument_needs_no_gradient():
  check_gradients(lambda x, unused: x * x, [normal(2), normal(3)])


class Scale(tf.keras.layers.Layer):
  def __init__(self, read):
    super().__init__()
    self.read = read

  def build(self, shape):
    self.gain = self.add_weight(name="gain", shape=shape[1:])

  def call(self, x):
    return tf.tanh(x * self.read(tf.convert_to_tensor(self.gain)))


@pytest.mark.parametrize(
  ("read", "words"),
  [(one_percent(tf.identity), "wrong"), (tf.stop_gradient, "missing")],
)
def test_weights_are_checked_and_left_alone(read, words):
  layer = Scale(read)
  layer(normal(2, 3))
  before = layer.get_weights()
  for fn in (layer, lambda x: layer(x)):
    with pytest.raises(AssertionError, match=f"weight '.*gain.*' is {words}"):
      check_gradients(fn, [normal(2, 3)])
  np.testing.assert_array_equal(layer.get_weights(), before)


@marks.exhaustive
@pytest.mark.parametrize("dtype", ["float64", "float32", "mixed_float16"])
def test_stock_layers(dtype):
  layers = tf.keras.layers
  model = tf.keras.Sequential(
    [layers.Embedding(5, 3, dtype=dtype), layers.Dense(2, "tanh", dtype=dtype)]
  )
  check_gradients(model, [np.array([[1, 4, 1]])])


def test_a_model_that_is_not_built():
  model = tf.keras.Sequential([tf.keras.layers.Dense(2)])
  check_gradients(model, [normal(2, 3)])


@marks.exhaustive
def test_moving_statistics_are_left_alone():
  class AlwaysTraining(tf.keras.layers.BatchNormalization):
    def call(self, x):
      return super().call(x, training=True)

  layer = AlwaysTraining()
  layer(normal(4, 2))
  before = layer.get_weights()
  check_gradients(layer, [normal(4, 2)])
  np.testing.assert_array_equal(layer.get_weights(), before)


def cube(slope):
  @tf.custom_gradient
  def fn(x):
    return x**3, lambda dy: slope(x, dy)

  return fn


@each_dtype
@pytest.mark.parametrize(
  "slope",
  [
    lambda x, dy: 3 * x * tf.stop_gradient(x) * dy,
    lambda x, dy: 3 * x * x * tf.stop_gradient(dy),
    lambda x, dy: 3 * one_percent(tf.square)(x) * dy,
  ],
)
def test_second_order(slope, dtype):
  x = normal(5).astype(dtype)
  check_gradients(cube(lambda x, dy: 3 * x * x * dy), [x], order=2)
  check_gradients(cube(slope), [x])
  with pytest.raises(AssertionError, match="order 2 for argument 0 is wrong"):
    check_gradients(cube(slope), [x], order=2)


@marks.exhaustive
def test_second_order_of_a_layer_and_of_a_convolution():
  check_gradients(tf.keras.layers.Dense(2, "tanh"), [normal(3, 4)], order=2)
  function = planted.FUNCTIONS["padded strided convolution"]
  check_gradients(function.fn, function.arrays("float32", 0), order=2)


def test_rtol_overrides_the_dtypes():
  check_gradients(one_percent(tf.sin), [normal(4)], rtol=0.02)


@pytest.mark.parametrize(
  ("fn", "arrays", "options", "words"),
  [
    (tf.sin, [1.0], {}, "nothing to differentiate"),
    (tf.argmax, [normal(2)], {}, "nothing to differentiate"),
    (tf.abs, [np.array([1j])], {}, "real and imaginary"),
    (lambda x: (x, tf.signal.rfft(x)), [normal(4)], {}, "real and imaginary"),
    (tf.sin, [normal(2)], {"rtol": -1}, "`rtol`"),
    (lambda x: tf.nn.dropout(x, 0.5), [normal(99)], {}, "two results"),
    (tf.sin, [normal(2)], {"order": 0}, "`order`"),
  ],
)
def test_bad_arguments(fn, arrays, options, words):
  with pytest.raises(ValueError, match=words):
    check_gradients(fn, arrays, **options)


def test_errors_that_cancel_in_a_large_array():
  function = planted.FUNCTIONS["large tanh"]
  faulty = planted.plant(function.fn, planted.FAULTS["1% either way"])
  with pytest.raises(AssertionError, match="argument 0 is wrong"):
    check_gradients(faulty, function.arrays("float32", seed=0))
