"""Says what became of each part of a converted model."""

from __future__ import annotations

import collections
from typing import Any, Iterator

import keras
import tensorflow as tf

from ipu_tensorflow_addons._typing import Layer, Model
from ipu_tensorflow_addons.cli.convert import proof
from ipu_tensorflow_addons.compat import keras_internals, op_layer
from ipu_tensorflow_addons.compat.keras2 import masked_layers
from ipu_tensorflow_addons.migration import loading
from ipu_tensorflow_addons.migration.stock import rewriting

_OWNERS = {
  "ipu_tensorflow_addons": "ipu_tensorflow_addons's",
  "keras": "Keras's",
}
_TENSORFLOW_LAYERS = (
  "HashedCrossing",
  "Hashing",
  "IntegerLookup",
  "StringLookup",
  "TextVectorization",
)
_FORMAT_NAMES = {
  "onnx": "ONNX's",
  "saved_model": "TensorFlow's",
  "tflite": "TFLite's",
}


def _class_of(part: object) -> str:
  owner = _OWNERS.get(type(part).__module__.partition(".")[0], "your")
  return f"{owner} {type(part).__name__}"


def _former_class(layer: Layer, loaded: loading.Loaded) -> str:
  if loaded.builder and id(layer) in loaded.builder.graphcores:
    return f"Graphcore's {type(layer).__name__}"
  if isinstance(layer, masked_layers.Keras2Layer):
    return f"Keras 2's {type(layer).__name__}"
  if isinstance(layer, op_layer.TensorFlowOp):
    return "a TensorFlow function"
  return _class_of(layer)


def _layers(model: Layer, prefix: str = "") -> Iterator[tuple[str, Layer]]:
  """Yields layers by their paths, through nested models and wrappers."""
  parts = model.layers if isinstance(model, keras.Model) else model._layers
  for layer in parts:
    if isinstance(layer, keras.layers.InputLayer):
      continue
    if not isinstance(layer, keras.Model):
      yield prefix + layer.name, layer
    if isinstance(layer, (keras.Model, *rewriting.WRAPPERS)):
      yield from _layers(layer, f"{prefix}{layer.name}/")


def of_layers(
  loaded: loading.Loaded, rewriter: rewriting.Rewriter | None, format_: str
) -> list[dict[str, Any]]:
  """Returns each layer's `name`, what it `was` and `became`, and `notes`."""
  rows = []
  for name, layer in _layers(loaded.model):
    became, notes = _class_of(layer), []
    if rewrite := rewriter and rewriter.rewrites.get(id(layer)):
      counts = collections.Counter(
        type(x).__name__ for part, x in rewrite.made.items() if part != "mask"
      )
      classes = [
        f"{kind} (x{count})" if count > 1 else kind
        for kind, count in counts.items()
      ]
      if isinstance(layer, op_layer.TensorFlowOp):
        classes = ["operations"]
      became = f"Keras's {', '.join(classes)}" if classes else "nothing"
      notes = list(rewrite.notes)
    elif rewriter and id(layer) in rewriter.kept:
      notes = ["It was kept, as asked."]
    elif format_ != "keras" and not rewriter:
      became = f"{_FORMAT_NAMES[format_]} operations"
    rows.append(
      {
        "name": name,
        "was": _former_class(layer, loaded),
        "became": became,
        "notes": notes,
      }
    )
  return rows


def of_optimizer(loaded: loading.Loaded, format_: str) -> str:
  """Says what became of the optimizer, unless the model was then rewritten."""
  optimizer = getattr(loaded.model, "optimizer", None)
  if optimizer is None and not loaded.lost_optimizer:
    return "there was none."
  if format_ != "keras":
    return "left out, since this format is for inference."
  if loaded.lost_optimizer:
    return f"left out. {loaded.lost_optimizer}"
  inner: Any = getattr(optimizer, "inner_optimizer", optimizer)
  return f"{_class_of(inner)}, at step {int(inner.iterations)}."


def _needs_tensorflow(layer: Layer) -> bool:
  cls = type(layer)
  return cls.__module__.startswith("keras.") and (
    ".legacy." in cls.__module__ or cls.__name__ in _TENSORFLOW_LAYERS
  )


def needs(model: Model, format_: str) -> list[str]:
  """Says what a `.keras` file needs besides Keras, in order to load."""
  owners = proof.owners_of(model) - {"keras"} if format_ == "keras" else set()
  notes = []
  if "ipu_tensorflow_addons" in owners:
    notes.append("To load it, first import ipu_tensorflow_addons.keras.")
  if owners - {"ipu_tensorflow_addons"}:
    notes.append("To load it, give Keras your own classes and functions.")
  notes += [
    f"The layer {layer.name} needs TensorFlow, whatever Keras's back end."
    for layer in model._flatten_layers()
    if format_ == "keras" and _needs_tensorflow(layer)
  ]
  return notes


def output_names(model: Model, count: int) -> list[str]:
  """Returns a different name for each of a model's outputs."""
  names = []
  if not keras_internals.is_subclassed(model):
    graph: Any = getattr(model, "_functional", model)
    outputs = graph._outputs_struct
    names = [x._keras_history.operation.name for x in tf.nest.flatten(outputs)]
    if isinstance(outputs, dict) and len(outputs) == count:
      names = sorted(outputs)
  if len(names) != count:
    return [f"output_{index}" for index in range(count)]
  return [
    f"{name}_{index}" if names.count(name) > 1 else name
    for index, name in enumerate(names)
  ]
