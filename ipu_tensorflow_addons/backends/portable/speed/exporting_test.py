"""Each exporter is recognized for as long as it traces a model."""

import importlib.util

import numpy as np
import pytest
import tensorflow as tf

from ipu_tensorflow_addons.backends.portable.speed import exporting
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.testing import marks

SIGNATURE = [tf.TensorSpec([1, 2], name="x")]
ONES = np.ones((1, 2), np.float32)

needs_keras_3 = pytest.mark.skipif(not KERAS_3, reason="It needs Keras 3.")
needs_onnx = pytest.mark.skipif(
  not (KERAS_3 and importlib.util.find_spec("tf2onnx")),
  reason="It needs Keras 3, tf2onnx and ONNX Runtime.",
)


class TripledInExports(tf.keras.layers.Layer):
  def call(self, inputs):
    return inputs * (3.0 if exporting.is_exporting() else 2.0)


def through_saved_model(model, path):
  module = tf.Module()
  module.serve = tf.function(lambda x: model(x), input_signature=SIGNATURE)
  module.serve(ONES)  # The export must not use this trace.
  tf.saved_model.save(module, path)
  return tf.saved_model.load(path).serve(ONES)


def through_export_archive(model, path):
  archive = tf.keras.export.ExportArchive()
  archive.track(model)
  archive.add_endpoint("serve", model.call, SIGNATURE)
  archive.write_out(path)
  return tf.saved_model.load(path).serve(ONES)


def run_onnx(model):
  import onnxruntime

  session = onnxruntime.InferenceSession(model)
  return session.run(None, {session.get_inputs()[0].name: ONES})[0]


def through_keras_onnx(model, path):
  model.export(f"{path}/model.onnx", format="onnx", verbose=False)
  return run_onnx(f"{path}/model.onnx")


def through_tf2onnx(model, _):
  import tf2onnx

  function = tf.function(lambda x: model(x))
  proto, _ = tf2onnx.convert.from_function(function, SIGNATURE)
  return run_onnx(proto.SerializeToString())


def through_tflite(model, _):
  converted = tf.lite.TFLiteConverter.from_keras_model(model).convert()
  lite = tf.lite.Interpreter(model_content=converted)
  lite.allocate_tensors()
  lite.set_tensor(lite.get_input_details()[0]["index"], ONES)
  lite.invoke()
  return lite.get_tensor(lite.get_output_details()[0]["index"])


@pytest.mark.parametrize(
  "export_and_run",
  [
    through_saved_model,
    pytest.param(through_export_archive, marks=needs_keras_3),
    pytest.param(through_tf2onnx, marks=[marks.exhaustive, needs_onnx]),
    pytest.param(through_keras_onnx, marks=[marks.exhaustive, needs_onnx]),
    pytest.param(
      through_tflite,
      marks=[
        marks.exhaustive,
        pytest.mark.skipif(
          tf.__version__.startswith("2.16."),
          reason="Its converter aborts on a Keras 3 model, stock ones too.",
        ),
      ],
    ),
  ],
)
def test_only_the_exported_graph_is_for_export(export_and_run, tmp_path):
  inputs = tf.keras.Input((2,), 1)
  model = tf.keras.Model(inputs, TripledInExports()(inputs))
  np.testing.assert_array_equal(model(ONES), 2 * ONES)
  np.testing.assert_array_equal(export_and_run(model, str(tmp_path)), 3 * ONES)
  np.testing.assert_array_equal(model(ONES), 2 * ONES)
