"""Runs a converted model in its format's own runtime.

This runs in a process of its own, which has imported none of our layers and
none of the user's code, unless the file needs them.
"""

from __future__ import annotations

import importlib
from typing import Any, Callable, Sequence

import numpy as np

from ipu_tensorflow_addons.cli import errors

# Takes a model's flat inputs, and returns its flat outputs.
Runner = Callable[[Sequence[np.ndarray]], Sequence[Any]]


def _keras(path: str, request: dict[str, Any]) -> tuple[str, Runner]:
  custom_objects = {}
  if request["source"]:
    from ipu_tensorflow_addons.cli import user_models
    from ipu_tensorflow_addons.compat.keras2 import marks

    marks.are_ignored.set(True)  # The file must load rightly without them.
    parts = user_models.build(*request["source"])._flatten_layers()
    custom_objects = {
      type(x).__name__: type(x)
      for x in parts
      if not type(x).__module__.startswith(("keras.", "ipu_tensorflow_addons."))
    }
  if request["needs_package"]:
    importlib.import_module("ipu_tensorflow_addons.keras")
  import keras

  # A Lambda layer can be there only if the user's own function made it.
  model = keras.saving.load_model(
    path, custom_objects, safe_mode=not request["source"]
  )

  def run(inputs: Sequence[np.ndarray]) -> Sequence[Any]:
    tensors = _nested(request, list(map(keras.ops.convert_to_tensor, inputs)))
    return keras.tree.flatten(model(tensors, training=False))

  return f"Keras {keras.__version__}", run


def _nested(request: dict[str, Any], inputs: Sequence[Any]) -> Any:
  import tensorflow as tf

  return tf.nest.map_structure(inputs.__getitem__, request["structure"])


def _saved_model(path: str, request: dict[str, Any]) -> tuple[str, Runner]:
  import tensorflow as tf

  loaded = tf.saved_model.load(path)
  return f"TensorFlow {tf.__version__}", lambda inputs: tf.nest.flatten(
    loaded.serve(_nested(request, inputs))
  )


def _onnx(path: str, request: dict[str, Any]) -> tuple[str, Runner]:
  import onnxruntime

  session = onnxruntime.InferenceSession(
    path, providers=["CPUExecutionProvider"]
  )
  names = [x.name for x in session.get_inputs()]
  return f"ONNX Runtime {onnxruntime.__version__}", lambda inputs: session.run(
    None, dict(zip(names, inputs))
  )


def _tflite(path: str, request: dict[str, Any]) -> tuple[str, Runner]:
  import tensorflow as tf

  interpreter = tf.lite.Interpreter(path)
  serve = interpreter.get_signature_runner("serving_default")

  def run(inputs: Sequence[np.ndarray]) -> Sequence[Any]:
    outputs = serve(**dict(zip(request["input_names"], inputs)))
    are_numbered = "output_0" in outputs
    return [
      outputs[name]
      for name in sorted(outputs, key=lambda x: (len(x) * are_numbered, x))
    ]

  return f"TFLite {tf.__version__}", run


_LOADERS = {
  "keras": _keras,
  "onnx": _onnx,
  "saved_model": _saved_model,
  "tflite": _tflite,
}


def save_arrays(path: str, arrays: Sequence[Any]) -> None:
  """Stores arrays for another process. NumPy's files have no bfloat16."""
  values = list(map(np.asarray, arrays))
  np.savez(
    path,
    *(
      x.astype("float32")
      if x.dtype.kind == "V"
      else x.astype(bytes)
      if x.dtype == object
      else x
      for x in values
    ),
  )


def load_arrays(path: str) -> list[np.ndarray]:
  with np.load(path) as arrays:
    return list(arrays.values())


def run(request: dict[str, Any]) -> str:
  """Replaces each file of inputs by the outputs, and names the runtime."""
  try:
    name, runner = _LOADERS[request["format"]](request["path"], request)
    for file in request["rounds"]:
      save_arrays(file, runner(load_arrays(file)))
  except Exception as error:
    raise ValueError(errors.first_sentence(errors.root_of(error))) from None
  return name
