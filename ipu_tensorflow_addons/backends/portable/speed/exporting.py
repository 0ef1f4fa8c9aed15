"""Tells when a graph is being traced in order to leave this process.

What runs it there may lack XLA, or sizes that depend on the data. TensorFlow
itself says when it is writing a SavedModel. The other exporters leave no sign
that it is they who trace a model, so importing this module has them leave one.
"""

from __future__ import annotations

import contextlib
import contextvars
import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import Any, Callable, Iterator, Sequence

from tensorflow import keras

from ipu_tensorflow_addons.compat import patching, tf_internals

_KERAS_HAS_EXPORT = hasattr(keras.Model, "export")
_HAS_TFLITE = tf_internals.lite is not None
_HAS_TF2ONNX = "tf2onnx" in sys.modules or bool(
  importlib.util.find_spec("tf2onnx")
)

_is_in_exporter = contextvars.ContextVar("is_in_exporter", default=False)


def is_exporting() -> bool:
  """Returns whether the graph that is being built is for an export."""
  return _is_in_exporter.get() or tf_internals.save_context.in_save_context()


@contextlib.contextmanager
def _in_exporter() -> Iterator[None]:
  token = _is_in_exporter.set(True)
  try:
    yield
  finally:
    _is_in_exporter.reset(token)


@patching.wraps("keras.Model.export", when=_KERAS_HAS_EXPORT)
def note_keras_export(
  export: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
  """A model that Keras exports, as ONNX for example, must hold no XLA calls."""
  with _in_exporter():
    return export(*args, **kwargs)


@patching.wraps(
  "tf_internals.lite.TFLiteKerasModelConverterV2.convert",
  "tf_internals.lite.TFLiteKerasModelConverter.__init__",
  when=_HAS_TFLITE,
)
def note_tflite_conversion(
  convert: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
  """A model that TFLite traces must hold no XLA calls and no empty tensors."""
  with _in_exporter():
    return convert(*args, **kwargs)


@patching.wraps(
  "tf2onnx.convert.from_function",
  "tf2onnx.convert.from_keras",
  when=_HAS_TF2ONNX,
)
def note_onnx_conversion(
  convert: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
  """A model that tf2onnx traces must hold no XLA calls, as ONNX has none."""
  with _in_exporter():
    return convert(*args, **kwargs)


class _Tf2onnxFinder:
  """Patches tf2onnx if a program imports it. Importing it here is slow."""

  def find_spec(
    self,
    name: str,
    path: Sequence[str] | None = None,
    target: ModuleType | None = None,
  ) -> importlib.machinery.ModuleSpec | None:
    if name != "tf2onnx.convert":
      return None
    spec = importlib.machinery.PathFinder.find_spec(name, path, target)
    if spec and type(spec.loader) is importlib.machinery.SourceFileLoader:
      spec.loader = _Tf2onnxLoader(name, spec.loader.path)
    return spec


class _Tf2onnxLoader(importlib.machinery.SourceFileLoader):
  def exec_module(self, module: ModuleType) -> None:
    super().exec_module(module)
    note_onnx_conversion.apply()


note_keras_export.apply()
note_tflite_conversion.apply()
if "tf2onnx.convert" in sys.modules:
  note_onnx_conversion.apply()
elif _HAS_TF2ONNX:
  sys.meta_path.insert(0, _Tf2onnxFinder())
