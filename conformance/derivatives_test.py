"""Forward mode, reverse mode and finite differences agree, on every call."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import forwardprop

from conformance import derivatives, suites, table
from conformance.case import assert_all_close, is_float
from conformance.native_test import is_native  # noqa: F401
from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.testing import arrays, marks

# Tracing a loop's derivatives is slow, and the other v1 rows add no kernel.
CASES = [
  case
  for case in table.LAYERS
  if case.differentiable and (not case.is_v1 or "AUGRU" in str(case))
]
each_case = suites.each("case", CASES, quick=["LayerNormalization"])


@pytest.fixture(autouse=True)
def _forget_other_tests():
  """Forward mode relaxes its shapes after 32 traces of one operation.

  TensorFlow 2.10 then frees functions that are still in use.
  """
  forwardprop._TRACE_COUNT.clear()


@each_case
@pytest.mark.parametrize("call", ["eager", "first", "later"])
def test_both_modes_give_the_slope_of_the_reference(case, call):
  layer = case.built()
  loss = derivatives.loss_of(case, layer)
  if call != "eager":
    loss = tf.function(loss)
  if call == "later":  # The function keeps the graph of this call.
    loss(*case.tensors)
  for slope in (derivatives.forward_slope, derivatives.reverse_slope):
    derivatives.assert_is_the_slope(
      slope(loss, layer, case.tensors), case, layer
    )


@each_case
def test_forward_mode_inside_a_function(case):
  layer = case.built()
  loss = derivatives.loss_of(case, layer)
  slope = tf.function(
    lambda *inputs: derivatives.forward_slope(loss, layer, inputs)
  )
  derivatives.assert_is_the_slope(slope(*case.tensors), case, layer)


@marks.exhaustive
@pytest.mark.parametrize(
  "case", [case for case in CASES if "GRU" not in str(case)], ids=str
)
def test_vectorized_gradients_are_those_of_each_example(case):
  compute = case.with_gradients(case.built())

  def gradients(scale):
    scaled = [x * scale if is_float(x) else x for x in case.tensors]
    return compute(*scaled)[1]

  scales = tf.constant([1.0, 0.5])
  wanted = [np.stack(parts) for parts in zip(*map(gradients, scales))]
  assert_all_close(tf.vectorized_map(gradients, scales), wanted, 1e-4)


def looping(kind, dtype):
  """Returns a function of `[2, T, 2]` whose plain form has a loop over T."""
  if kind is not layers.CTCLoss:
    layer = kind(2, dtype=dtype)
    layer.build((None, None, 2))
    layer.set_weights([arrays.normal(*w.shape) for w in layer.get_weights()])
    return lambda x: layer(x)
  layer, ones = kind(from_logits=True, dtype=dtype), tf.ones(2, tf.int32)
  return lambda x: layer(
    ones[:, None], tf.transpose(x, [1, 0, 2]), ones, ones * tf.shape(x)[1]
  )


def gradient_of(function):
  def gradient(x):
    with tf.GradientTape() as tape:
      tape.watch(x)
      loss = tf.reduce_sum(tf.sin(function(x) + 1))
    return tape.gradient(loss, x)

  return gradient


def jacobian_of(function, persistent=False):
  def jacobian(x):
    with tf.GradientTape(persistent) as tape:
      tape.watch(x)
      y = function(x)
    return tape.jacobian(y, x)

  return jacobian


def differences(function, x):
  """Returns a function's Jacobian, by central differences in float64."""
  x, changes = np.float64(x), 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
  slopes = [
    (function(tf.constant(x + d)) - function(tf.constant(x - d))) / 2e-6
    for d in changes
  ]
  return np.stack(slopes, -1).reshape(*slopes[0].shape, *x.shape)


each_loop = pytest.mark.parametrize(
  "kind", [layers.GRU, layers.LSTM, layers.CTCLoss]
)
each_form = pytest.mark.parametrize(
  "is_native", ["plain", "portable"], indirect=True
)


@marks.exhaustive
@each_loop
@each_form
@pytest.mark.usefixtures("is_native")
def test_a_hessian(kind):
  x = arrays.normal(2, 3, 2)
  expected = differences(gradient_of(looping(kind, "float64")), x)
  hessian = jacobian_of(gradient_of(looping(kind, "float32")))
  assert_all_close(hessian(tf.constant(x)), expected, 1e-4)
  for steps in (3, None):
    traced = tf.function(hessian, [tf.TensorSpec([2, steps, 2])])
    assert_all_close(traced(x), expected, 1e-4)


@marks.exhaustive
@each_loop
def test_a_plain_jacobian_from_a_persistent_tape(kind):
  x, function = arrays.normal(2, 3, 2), looping(kind, "float64")
  jacobian = tf.function(jacobian_of(function, persistent=True))
  assert_all_close(jacobian(np.float64(x)), differences(function, x))


@marks.exhaustive
@each_loop
@each_form
@pytest.mark.usefixtures("is_native")
def test_a_third_derivative_inside_a_function(kind):
  x = arrays.normal(2, 3, 2)
  second = gradient_of(gradient_of(looping(kind, "float64")))
  expected = differences(lambda x: tf.reduce_sum(tf.sin(second(x) + 1)), x)
  third = gradient_of(gradient_of(gradient_of(looping(kind, "float32"))))
  assert_all_close(tf.function(third)(x), expected, 1e-4)


@marks.exhaustive
@each_loop
def test_the_gradient_of_a_tangent_inside_a_function(kind):
  x, change = (np.float64(arrays.normal(2, 3, 2, seed=n)) for n in range(2))
  function = looping(kind, "float64")

  def tangent(x):
    with tf.autodiff.ForwardAccumulator(x, tf.constant(change)) as accumulator:
      y = function(x)
    return accumulator.jvp(y)

  expected = differences(lambda x: tf.reduce_sum(tf.sin(tangent(x) + 1)), x)
  assert_all_close(tf.function(gradient_of(tangent))(x), expected)
  any_steps = [tf.TensorSpec([2, None, 2], tf.float64)]
  with pytest.raises(NotImplementedError, match="number of steps is known"):
    tf.function(gradient_of(tangent), any_steps)(x)


@marks.exhaustive
def test_a_gradient_that_follows_a_vectorized_map_keeps_its_loop():
  layer = looping(layers.GRU, "float64")

  def gradient(x):
    with tf.GradientTape(persistent=True) as tape:
      tape.watch(x)
      loss = tf.vectorized_map(lambda y: y * tf.reduce_sum(x), layer(x))
    return tape.gradient(loss, x)

  x = tf.constant(arrays.normal(2, 3, 2), tf.float64)
  traced = tf.function(gradient).get_concrete_function(x)
  types = [op.type for op in traced.graph.get_operations()]
  assert sum(name.endswith("While") for name in types) == 2
  assert_all_close(traced(x), gradient(x))
