"""Operations on an IPU that are in no program overflow as a program's do."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.ipu_model.ipu import scopes, utils

IPU, HALF = "/device:IPU:0", np.float16


@pytest.fixture(autouse=True)
def as_hardware(monkeypatch):
  monkeypatch.setenv("TF_POPLAR_FLAGS", "")


def eagerly(function, *inputs):
  with tf.device(IPU):
    return function(*inputs)


def with_the_scope_inside(function, *inputs):
  return tf.function(lambda *xs: eagerly(function, *xs), autograph=False)(
    *inputs
  )


def with_the_scope_outside(function, *inputs):
  return eagerly(
    tf.function(lambda *xs: function(*xs), autograph=False), *inputs
  )


def under_xla(function, *inputs):
  compiled = tf.function(
    lambda *xs: eagerly(function, *xs), autograph=False, jit_compile=True
  )
  return compiled(*inputs)


def gradient_of(function):
  """Returns the gradient of 60,000 times the sum of a function's results."""

  def gradient(x):
    with tf.GradientTape() as tape:
      tape.watch(x)
      y = function(x) * 6e4
    return tf.convert_to_tensor(tape.gradient(y, x))

  return gradient


def square_on_an_ipu(x):
  return eagerly(tf.square, x)


def times_sparse_400(x):
  matrix = tf.SparseTensor([[0, 0]], HALF([400]), [1, 1])
  return tf.sparse.sparse_dense_matmul(matrix, x)


def scaled_by_400(x):
  statistics = {"mean": [0.0], "variance": [0.5], "epsilon": 0.5}
  return tf.compat.v1.nn.fused_batch_norm(
    x, [400.0], [0.0], is_training=False, **statistics
  )[0]


def cross_entropy(logits):
  return tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(
    features=logits, labels=[0]
  ).loss


def in_a_program(function, *inputs):
  program = tf.function(lambda *xs: function(*xs), autograph=False)
  return fixtures.strategy(1).run(program, inputs)


each_way = pytest.mark.parametrize(
  "run", [eagerly, with_the_scope_inside, with_the_scope_outside]
)


@pytest.mark.parametrize(
  "run", [eagerly, with_the_scope_inside, with_the_scope_outside, in_a_program]
)
@pytest.mark.parametrize(
  ("function", "inputs", "expected"),
  [
    (tf.multiply, [HALF([400, -np.inf, 3]), HALF(400)], [65504, -np.inf, 1200]),
    (tf.matmul, [HALF([[400]])] * 2, [[65504]]),
    (tf.divide, [HALF(3), HALF(0)], np.nan),
    (lambda x: tf.cast(x, tf.float16), [-1e9], -65504),
    (tf.divide, [3.0, 0.0], np.inf),
    (tf.exp, [HALF([np.inf, 1000, -np.inf])], [np.inf, 65504, 0]),
    (tf.pow, [HALF(2), HALF([np.inf, 1000])], [np.inf, 65504]),
    (
      lambda x: tf.reduce_prod(x, 1),
      [HALF([[-np.inf] + [2] * 9, [6e4] * 10])],
      [-np.inf, 65504],
    ),
    (lambda x: tf.reduce_sum(x, [0]), [HALF([6e4, 6e4])], 65504),
    (lambda x: tf.add_n([x, x]), [HALF(6e4)], 65504),
    (lambda x: tf.einsum("i,i", x, x), [HALF([400])], 65504),
    (tf.math.xlogy, [HALF(60000), HALF(100)], 65504),
    (
      scaled_by_400,
      [HALF([[[[400], [-400], [2]]]])],
      [[[[65504], [-65504], [800]]]],
    ),
    (cross_entropy, [HALF([[-60000, 60000]])], [65504]),
    (times_sparse_400, [HALF([[400]])], [[65504]]),
    (
      gradient_of(lambda x: tf.pad(x, [[1, 1]], "SYMMETRIC")),
      [HALF([0])],
      [65504],
    ),
    (
      gradient_of(lambda x: tf.image.resize(x, (2, 2))),
      [HALF([[[[0]]]])],
      [[[[65504]]]],
    ),
    # In float16, the first would overflow on the way, and the second stall.
    (tf.reduce_mean, [np.full(70000, 0.5, HALF)], 0.5),
    (lambda x: tf.cumsum(x)[-1], [np.ones(4096, HALF)], 4096),
  ],
)
def test_results(run, function, inputs, expected):
  fixtures.strategy(1)
  actual = run(function, *map(tf.constant, inputs))
  np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("run", [eagerly, with_the_scope_outside, in_a_program])
@pytest.mark.parametrize(
  ("function", "inputs", "expected"),
  [
    (tf.math.rint, [HALF([1.5, 2.5])], [2, 2]),
    (tf.math.erfinv, [HALF(0.5)], HALF(0.47694)),
    (tf.truncatemod, [HALF(-7), HALF(4)], -3),
    (tf.linalg.cholesky, [HALF([[4, 2], [2, 10]])], [[2, 0], [1, 3]]),
    (tf.linalg.triangular_solve, [HALF([[0.25]]), HALF([[6e4]])], [[65504]]),
  ],
)
def test_float16_that_the_cpu_lacks(run, function, inputs, expected):
  test_results(run, function, inputs, expected)


def descend(w, step):
  tf.raw_ops.ResourceApplyGradientDescent(
    var=w.handle, alpha=HALF(-1), delta=step
  )


@pytest.mark.parametrize(
  "run", [eagerly, with_the_scope_inside, with_the_scope_outside, under_xla]
)
@pytest.mark.parametrize(
  "update",
  [
    lambda w, step: w.assign_add(step),
    lambda w, step: w.scatter_sub(tf.IndexedSlices(-step, [0, 1])),
    descend,
  ],
)
def test_a_variable_is_updated_once_and_saturates(run, update):
  fixtures.strategy(1)
  w = tf.Variable(HALF([60000, 1]))

  def step_and_read(step):
    update(w, step)
    return w.read_value()

  result = run(step_and_read, tf.constant(HALF([60000, 2])))
  np.testing.assert_array_equal([result, w.numpy()], [[65504, 3]] * 2)


@each_way
def test_small_updates_are_rounded_at_random_if_that_is_asked(run):
  fixtures.strategy(1, {"floating_point_behaviour.esr": 1})
  w = tf.Variable(np.ones(20000, HALF))
  run(w.assign_add, tf.fill([20000], HALF(2**-12)))
  assert np.mean(w.numpy() > 1) == pytest.approx(0.25, abs=0.025)


@each_way
@pytest.mark.parametrize(
  "update", [lambda w, x: w.assign_add(x), lambda w, x: w.assign(w + x)]
)
def test_rounding_at_random_repeats_with_the_seed(run, update):
  fixtures.strategy(1, {"floating_point_behaviour.esr": 1})

  def updated(seed):
    utils.reset_ipu_seed(seed)
    w = tf.Variable(np.ones(100, HALF))
    run(lambda x: update(w, x), tf.fill([100], HALF(2**-11)))
    return list(w.numpy())

  assert updated(1) == updated(1) != updated(2)


@pytest.mark.parametrize("is_on", [False, True])
@pytest.mark.parametrize(
  "update", [lambda w, x: w.assign_add(x), lambda w, x: w.assign(w + x)]
)
def test_a_scope_overrides_the_option_for_rounding_at_random(is_on, update):
  fixtures.strategy(1, {"floating_point_behaviour.esr": int(not is_on)})
  w = tf.Variable(np.ones(20000, HALF))

  def step(x):
    with scopes.stochastic_rounding(is_on):
      update(w, x)

  with_the_scope_inside(step, tf.fill([20000], HALF(2**-12)))
  assert np.mean(w.numpy() > 1) == pytest.approx(0.25 * is_on, abs=0.025)


def test_a_cast_that_is_only_cast_back_is_skipped():
  def there_and_back(x):
    half = tf.cast(x, tf.float16)
    return half, tf.cast(half, tf.float32)

  fixtures.strategy(1)
  results = with_the_scope_inside(there_and_back, tf.constant(7e4))
  np.testing.assert_array_equal(results, [65504, 70000])


@each_way
def test_batch_normalization_has_its_statistics_and_gradient(run):
  def normalize(x, upstream):
    with tf.GradientTape() as tape:
      tape.watch(x)
      y, mean, _ = tf.compat.v1.nn.fused_batch_norm(x, [1.0], [0.0])
    return y, mean, tape.gradient(y, x, upstream)

  x, upstream = np.array([1.0, 2, 6]), np.array([1.0, 0, -2])
  deviation = np.sqrt(x.var() + 1e-3)
  y = (x - 3) / deviation
  slope = (upstream - upstream.mean() - y * np.mean(upstream * y)) / deviation
  inputs = (tf.constant(HALF(a), shape=(3, 1, 1, 1)) for a in (x, upstream))
  for actual, expected in zip(run(normalize, *inputs), (y, [3], slope)):
    np.testing.assert_allclose(np.ravel(actual), expected, atol=2e-3)


@pytest.mark.skipif(KERAS_3, reason="Keras 3 has no backend.function.")
def test_a_keras_function_in_a_session_is_compiled():
  fixtures.strategy(1)
  with tf.Graph().as_default(), tf.compat.v1.Session().as_default():
    x = tf.compat.v1.placeholder(tf.float16, [2])
    with tf.device(IPU):
      function = tf.keras.backend.function([x], [x * x])
    for value in (HALF([400, 2]), tf.constant(HALF([400, 2]))):
      np.testing.assert_array_equal(function([value]), [[65504, 4]])


@each_way
def test_a_flag_stops_it(run):
  fixtures.strategy(1, {"floating_point_behaviour.div0": True})
  with pytest.raises(tf.errors.InternalError, match="div0 is on"):
    run(tf.divide, tf.constant(3.0), tf.constant(0.0))


@each_way
def test_there_are_gradients(run):
  def slope(x):
    with tf.GradientTape() as tape:
      tape.watch(x)
      y = tf.reduce_sum(tf.square(x))
    return tape.gradient(y, x)

  np.testing.assert_array_equal(run(slope, tf.constant(HALF([3, -1]))), [6, -2])


@pytest.mark.parametrize("esr", [0, 1])
def test_rounding_does_not_stop_the_gradient_of_a_function(esr):
  fixtures.strategy(1, {"floating_point_behaviour.esr": esr})
  w = tf.Variable(HALF([3, 400]))
  with tf.GradientTape() as tape:
    y = tf.function(square_on_an_ipu)(w)
  np.testing.assert_array_equal(
    [y, tape.gradient(y, w)], [[9, 65504], [6, 800]]
  )


def test_the_host_still_overflows_to_infinity():
  x = tf.constant(HALF(400))
  assert x * x == tf.function(tf.square)(x) == np.inf


STARTS_IN_A_GRAPH = """
import tensorflow as tf
from ipu_tensorflow_addons import ipu_model
ipu_model.install()
with tf.Graph().as_default():
  tf.config.list_logical_devices()
with tf.device("/device:IPU:0"):
  assert tf.constant(2.0) * 3 == 6
"""


def test_eager_operations_run_if_tensorflow_was_first_used_in_a_graph():
  environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
  command = [sys.executable, "-c", STARTS_IN_A_GRAPH]
  subprocess.run(command, env=environment, check=True)
