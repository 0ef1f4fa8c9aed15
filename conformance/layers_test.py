"""Each layer's values, gradients, modes of execution and dtypes."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import suites, table
from conformance.case import assert_all_close, is_float, projections
from ipu_tensorflow_addons.testing import arrays, check_gradients, device, marks

each_layer = pytest.mark.parametrize("case", table.LAYERS, ids=str)
each_differentiable_layer = pytest.mark.parametrize(
  "case", [c for c in table.LAYERS if c.differentiable], ids=str
)


def on_device(case, layer, inputs):
  return device.run(lambda *tensors: case.outputs(layer, *tensors), *inputs)


@each_layer
def test_values(case):
  layer = case.built()
  expected = case.expected(layer.get_weights(), case.inputs)
  assert_all_close(
    on_device(case, layer, case.inputs), expected, case.tolerance
  )


@marks.exhaustive
@each_differentiable_layer
def test_gradients(case):
  layer = case.built()
  outputs = tf.function(lambda *inputs: case.outputs(layer, *inputs))
  check_gradients(outputs, case.inputs)


@each_differentiable_layer
def test_gradients_on_the_device_are_those_of_the_reference(case):
  layer = case.built()
  _, gradients = device.run(case.with_gradients(layer), *case.inputs)
  count, values = len(case.inputs), [*case.inputs, *layer.get_weights()]
  trained = values[: count + len(layer.trainable_weights)]
  places = [place for place, value in enumerate(trained) if is_float(value)]
  assert len(places) == len(gradients) > 0

  def moved_loss(place, step):
    moved = [*values[:place], values[place] + step, *values[place + 1 :]]
    outputs = case.expected(moved[count:], moved[:count])
    return sum(part.sum() for part in projections(outputs))

  for place, gradient in zip(places, gradients):
    step = 1e-6 * arrays.normal(*gradient.shape, seed=place).astype(np.float64)
    change = (moved_loss(place, step) - moved_loss(place, -step)) / 2
    assert (gradient * step).sum() == pytest.approx(change, rel=2e-4, abs=2e-11)


@suites.each("case", table.LAYERS, quick=["GroupNormalization", "Embedding"])
def test_eager_graph_and_xla_agree(case):
  compute = case.with_gradients(case.built())
  inputs = [tf.constant(array) for array in case.inputs]
  eager, graph, xla = (
    [tensor.numpy() for tensor in tf.nest.flatten(function(*inputs))]
    for function in (
      compute,
      tf.function(compute),
      tf.function(compute, jit_compile=True),
    )
  )
  assert_all_close(graph, eager, case.tolerance)
  assert_all_close(xla, eager, case.tolerance)


def check_half_precision(case, policy):
  layer = case.built(dtype=policy)
  inputs = [x.astype(np.float16) if is_float(x) else x for x in case.inputs]
  outputs, gradients = device.run(case.with_gradients(layer), *inputs)
  assert_all_close(outputs, case.expected(layer.get_weights(), inputs), 1e-2)
  assert {y.dtype.name for y in outputs if is_float(y)} <= {"float16"}
  assert all(np.isfinite(gradient).all() for gradient in gradients)
  if case.differentiable:
    variable_dtype = "float16" if policy == "float16" else "float32"
    assert {w.dtype.name for w in layer.get_weights()} <= {variable_dtype}


@suites.each("case", table.LAYERS, quick=["LayerNormalization"])
def test_float16(case):
  check_half_precision(case, "float16")


@suites.each("case", table.KERAS_LAYERS, quick=["PopnnGRU", "SerialDense"])
def test_mixed_float16(case):
  check_half_precision(case, "mixed_float16")


@pytest.mark.parametrize(
  ("policy", "tolerance"), [("mixed_bfloat16", 1e-1), ("float64", 1e-9)]
)
@pytest.mark.parametrize(
  "case", [c for c in table.KERAS_LAYERS if c.differentiable], ids=str
)
def test_the_other_policies_of_stock_keras(case, policy, tolerance):
  layer = case.built(dtype=policy)
  dtype = layer.compute_dtype
  inputs = [tf.cast(x, dtype) if is_float(x) else x for x in case.tensors]
  outputs, gradients = case.with_gradients(layer)(*inputs)
  assert_all_close(
    outputs, case.expected(layer.get_weights(), case.inputs), tolerance
  )
  assert {y.dtype.name for y in outputs if is_float(y)} == {dtype}
  assert all(np.isfinite(tf.cast(g, tf.float32)).all() for g in gradients)
