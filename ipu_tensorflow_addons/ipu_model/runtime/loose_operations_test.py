"""Operations on an IPU that are in no program overflow as a program's do."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures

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


each_way = pytest.mark.parametrize(
  "run", [eagerly, with_the_scope_inside, with_the_scope_outside]
)


@each_way
@pytest.mark.parametrize(
  ("function", "inputs", "expected"),
  [
    (tf.multiply, [HALF([400, -np.inf, 3]), HALF(400)], [65504, -np.inf, 1200]),
    (tf.matmul, [HALF([[400]])] * 2, [[65504]]),
    (tf.divide, [HALF(3), HALF(0)], np.nan),
    (lambda x: tf.cast(x, tf.float16), [-1e9], -65504),
    (tf.divide, [3.0, 0.0], np.inf),
  ],
)
def test_results(run, function, inputs, expected):
  fixtures.strategy(1)
  actual = run(function, *map(tf.constant, inputs))
  np.testing.assert_array_equal(actual, expected)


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


def test_the_host_still_overflows_to_infinity():
  x = tf.constant(HALF(400))
  assert x * x == tf.function(tf.square)(x) == np.inf
