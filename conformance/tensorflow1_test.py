"""The layers after `disable_v2_behavior()`, as TensorFlow 1 programs run them.

That cannot be undone, so another process does it, and sends back its results.
"""

import pickle
from pathlib import Path

import pytest
import tensorflow as tf

from conformance import table
from conformance.case import assert_all_close, is_float, projections
from ipu_tensorflow_addons._support import isolation
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.testing import arrays, marks

pytestmark = marks.exhaustive

tf1 = tf.compat.v1
# Keras 3 itself needs eager execution. Dropout's reference runs the layer.
CASES = [
  case for case in table.LAYERS if case.is_v1 or not (KERAS_3 or case.training)
]


def run_in_a_session(case, known_sizes):
  """Returns the layer's weights, its outputs, and the gradients of a loss."""
  with tf.Graph().as_default(), tf1.Session() as session:
    inputs = [
      tf1.placeholder(
        x.dtype,
        x.shape if known_sizes else [None] * (x.ndim - 1) + [x.shape[-1]],
      )
      for x in case.inputs
    ]
    layer = case.make()
    outputs = case.outputs(layer, *inputs)
    session.run(tf1.global_variables_initializer())
    for seed, weight in enumerate(filter(is_float, layer.weights)):
      weight.load(arrays.normal(*weight.shape.as_list(), seed=seed) / 2)
    feed = dict(zip(inputs, case.inputs))
    weights, values = session.run([layer.weights, outputs], feed)
    if not case.differentiable:
      return weights, values, []
    upstream = projections([value**0 for value in values])
    floats = [*filter(is_float, inputs), *layer.trainable_weights]
    gradients = tf.gradients(
      list(filter(is_float, outputs)),
      floats,
      [part.astype("float32") for part in upstream],
    )
    return (
      weights,
      values,
      session.run(list(map(tf.convert_to_tensor, gradients)), feed),
    )


def write_results(name, known_sizes, path):
  (case,) = (case for case in CASES if str(case) == name)
  Path(path).write_bytes(pickle.dumps(run_in_a_session(case, known_sizes)))


@pytest.fixture(scope="module")
def tensorflow1():
  with isolation.Worker(600) as process:
    process.call("tensorflow.compat.v1", "disable_v2_behavior")
    yield process


@pytest.mark.parametrize(
  ("case", "known_sizes"),
  [(c, True) for c in CASES] + [(c, False) for c in CASES if c.is_v1],
  ids=str,
)
def test_values_and_gradients(case, known_sizes, tensorflow1, tmp_path):
  path = tmp_path / "results"
  tensorflow1.call(
    "conformance.tensorflow1_test",
    "write_results",
    str(case),
    known_sizes,
    str(path),
  )
  weights, outputs, gradients = pickle.loads(path.read_bytes())
  assert_all_close(outputs, case.expected(weights, case.inputs), case.tolerance)
  layer = case.built()
  layer.set_weights(weights)
  assert_all_close(
    gradients, case.with_gradients(layer)(*case.tensors)[1], 1e-4
  )
