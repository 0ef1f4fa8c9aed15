"""Forward mode, reverse mode and finite differences agree, on every call."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import forwardprop

from conformance import derivatives, suites, table
from conformance.case import assert_all_close, is_float
from ipu_tensorflow_addons.testing import marks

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
