"""A function that has native operations is compiled and exported."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from ipu_tensorflow_addons.backends.native import library
from ipu_tensorflow_addons.compat import KERAS_3, models
from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.testing import arrays, marks

X = arrays.normal(2, 3, 4)


@pytest.fixture
def module():
  """It has a function that has run, and what the plain forms give for X."""
  module = tf.Module()
  lstm, norm = layers.LSTM(4, return_sequences=True), layers.GroupNorm(2)
  with library.plain_forms():
    module.expected = norm(lstm(X)).numpy()
  module.weights = list(map(models.variable, lstm.weights + norm.weights))
  spec = tf.TensorSpec(X.shape, name="x")
  module.run = tf.function(lambda x: norm(lstm(x)), [spec], autograph=False)
  module.traced = module.run.get_concrete_function()
  types = {x.type for x in module.traced.graph.get_operations()}
  assert ("IpuAddonsKernel" in types) == (library.instructions() is not None)
  module.run(X)
  return module


def assert_close(actual, expected):
  np.testing.assert_allclose(actual, expected, 1e-4, 1e-5)


def gradient_of(function, x):
  with tf.GradientTape() as tape:
    tape.watch(x)
    loss = tf.sin(function(x))
  return tape.gradient(loss, x)


@pytest.mark.parametrize(
  "name", ["run", pytest.param("traced", marks=marks.exhaustive)]
)
def test_a_compiled_function_calls_it(module, name):
  function, x = getattr(module, name), tf.constant(X)
  compiled = tf.function(lambda x: function(x), jit_compile=True)
  assert_close(compiled(x), module.expected)
  expected = gradient_of(function, x)
  # TensorFlow cannot hand a plain loop's history from XLA to an outer tape.
  if library.instructions() is not None:
    assert_close(gradient_of(compiled, x), expected)
  whole = tf.function(lambda x: gradient_of(function, x), jit_compile=True)
  assert_close(whole(x), expected)
  assert_close(tf.function(lambda x: compiled(x) + 1)(x), module.expected + 1)


@marks.exhaustive
def test_a_saved_model_holds_none_of_our_operations(module, tmp_path):
  x = tf.constant(X)
  module.gradient = tf.function(
    lambda x: gradient_of(module.run, x)
  ).get_concrete_function(x)
  compiled = tf.function(lambda x: module.traced(x), jit_compile=True)
  module.compiled = compiled.get_concrete_function(x)
  tf.saved_model.save(module, str(tmp_path), module.traced)
  assert b"IpuAddons" not in Path(tmp_path, "saved_model.pb").read_bytes()
  loaded = tf.saved_model.load(str(tmp_path))
  for function in (loaded.run, loaded.traced, loaded.compiled):
    assert_close(function(x), module.expected)
  assert_close(loaded.gradient(x), module.gradient(x))
  assert_close(gradient_of(loaded.traced, x), module.gradient(x))


@marks.exhaustive
@pytest.mark.skipif(
  tf.__version__.startswith("2.16."),
  reason="Its converter aborts on a Keras 3 model, stock ones too.",
)
def test_tflite(module):
  converter = tf.lite.TFLiteConverter.from_concrete_functions([module.traced])
  lite = tf.lite.Interpreter(model_content=converter.convert())
  lite.allocate_tensors()
  lite.set_tensor(lite.get_input_details()[0]["index"], X)
  lite.invoke()
  assert_close(
    lite.get_tensor(lite.get_output_details()[0]["index"]), module.expected
  )


@marks.exhaustive
@pytest.mark.skipif(
  not (KERAS_3 and importlib.util.find_spec("tf2onnx")),
  reason="It needs Keras 3, tf2onnx and ONNX Runtime.",
)
def test_onnx(module):
  import onnxruntime
  import tf2onnx

  proto, _ = tf2onnx.convert.from_function(
    module.run, module.run.input_signature
  )
  session = onnxruntime.InferenceSession(proto.SerializeToString())
  assert_close(session.run(None, {"x": X})[0], module.expected)
