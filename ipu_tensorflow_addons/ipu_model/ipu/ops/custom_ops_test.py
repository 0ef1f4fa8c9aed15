"""Stand-ins for C++ operations."""

import textwrap

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from conformance.fixtures import ipu
from ipu_tensorflow_addons import ipu_model
from ipu_tensorflow_addons.sdk import stand_ins

OUTS = {"output_types": [tf.float32], "output_shapes": [tf.TensorShape([2])]}


@pytest.fixture(autouse=True)
def no_stand_ins(monkeypatch):
  monkeypatch.setattr(stand_ins, "_known", [])


def run(**options):
  """Returns an operation's result for two vectors, and their gradients."""

  @tf.function
  def program(x, y):
    (z,) = ipu.custom_ops.precompiled_user_op(
      [x, y], "build/libproduct.so", outs=OUTS, **options
    )
    return z, *tf.gradients(z, [x, y], unconnected_gradients="zero")

  inputs = tf.constant([1.0, 2]), tf.constant([3.0, 4])
  return np.array(fixtures.strategy(1).run(program, inputs)).tolist()


def test_it_gets_the_attributes_and_tensorflow_gives_its_gradient():
  @ipu_model.custom_op("product")
  def product(inputs, attributes, outs):
    return [float(attributes) * inputs[0] * inputs[1]]

  assert run(attributes="2") == [[6, 16], [6, 8], [2, 4]]
  assert run(attributes="2", inputs_with_gradients=[1])[1:] == [[0, 0], [2, 4]]


def test_the_name_of_an_operation_narrows_the_choice():
  ipu_model.custom_op("product", op_name="Second")(lambda x, *_: x[1:])
  ipu_model.custom_op("product")(lambda x, *_: x[:1])
  assert run()[0] == [1, 2] and run(op_name="Second")[0] == [3, 4]


@pytest.mark.parametrize("results", [[], [[1.0]], [[1, 2]], [[1.0, 2]] * 2])
def test_results_are_checked(results):
  ipu_model.custom_op("product")(lambda *_: results)
  with pytest.raises(ValueError, match=r"asks for float32 \(2,\)"):
    run()


def test_the_error_has_a_stand_in_to_fill_in():
  ipu_model.custom_op("build")(
    lambda x, *_: x[:1]
  )  # Only the file's name counts.
  with pytest.raises(tf.errors.NotFoundError) as raised:
    run(attributes="a\nb")
  code = textwrap.dedent(raised.value.message.partition("conftest.py:")[2])
  assert "# inputs: float32 (2,), float32 (2,)" in code
  exec(code.replace("raise NotImplementedError", "return inputs[1:]"), {})
  assert run()[0] == [3, 4]
