"""Screens a SavedModel from someone else, before Keras 2 sees it.

A SavedModel is a TensorFlow program, and loading runs parts of it. Keras gets a
copy whose functions only compute, with no checkpoint and no assets.
"""

from __future__ import annotations

import json
import reprlib
from pathlib import Path
from typing import Any, Iterable, Iterator

from ipu_tensorflow_addons._support import limits
from ipu_tensorflow_addons.compat import (
  keras_internals,
  pure_functions,
  tf_internals,
)
from ipu_tensorflow_addons.migration import model_files, safe_configs

MAX_BYTES = 256 * 2**20  # For each of the two files.

_NOT_KERAS = "It is a SavedModel, but not one of a Keras model."

# A protocol buffer. Its class is generated, and private to TensorFlow or Keras.
_Message = Any


def _functions_called_by(nodes: Iterable[_Message]) -> Iterator[str]:
  """Yields the names of the functions in these nodes' attributes."""
  for node in nodes:
    for attribute in node.attr.values():
      yield attribute.func.name
      yield from (function.name for function in attribute.list.func)


def _reachable_functions(meta_graph: _Message) -> set[str]:
  """Returns the functions that an object or a gradient can come to call."""
  library = meta_graph.graph_def.library
  functions = {f.signature.name: f for f in library.function}
  pending = list(meta_graph.object_graph_def.concrete_functions)
  for gradient in getattr(library, "registered_gradients", ()):
    pending.append(gradient.gradient_func)
  reached = set()
  while pending:
    name = pending.pop()
    if name in functions and name not in reached:
      reached.add(name)
      pending += _functions_called_by(functions[name].node_def)
  return reached


def _keep_pure_functions(meta_graph: _Message) -> None:
  """Drops the functions that no object reaches, and checks all the others.

  Those dropped include the two that read and write the checkpoint, which every
  SavedModel has.
  """
  library = meta_graph.graph_def.library
  reached = _reachable_functions(meta_graph)
  for index in reversed(range(len(library.function))):
    if library.function[index].signature.name not in reached:
      del library.function[index]
  for function in library.function:
    for node in function.node_def:
      if node.op not in pure_functions.pure_operations():
        raise safe_configs.Unsafe(
          f"its graph has the operation {reprlib.repr(node.op)}"
        )


def _screen_metadata(holder: _Message) -> int:
  """Screens a Keras object's JSON in place, and counts its calls of layers."""
  metadata = safe_configs.screened(
    json.loads(holder.metadata), hide_unsafe=True
  )
  holder.metadata = json.dumps(metadata)
  return safe_configs.count_calls(metadata)


def write_screened_copy(source: Path, destination: Path) -> int:
  """Copies a SavedModel's graph and metadata, screened, to another directory.

  Returns:
    The number of calls of layers that loading the copy will make.
  """
  saved = tf_internals.saved_model_pb2.SavedModel.FromString(
    limits.read_bytes(source / model_files.SAVED_MODEL_FILE, MAX_BYTES)
  )
  graphs = saved.meta_graphs
  # One from TensorFlow 1 has no objects, and loading it runs its main graph.
  if len(graphs) != 1 or not graphs[0].HasField("object_graph_def"):
    raise ValueError(_NOT_KERAS)
  _keep_pure_functions(graphs[0])
  calls = [
    _screen_metadata(node.user_object)  # Keras kept it here until 2.5.
    for node in graphs[0].object_graph_def.nodes
    if node.user_object.metadata
  ]
  (destination / model_files.SAVED_MODEL_FILE).write_bytes(
    saved.SerializeToString()
  )

  if (source / model_files.METADATA_FILE).exists():
    loader = keras_internals.module("saving.saved_model.load")
    metadata = loader.saved_metadata_pb2.SavedMetadata.FromString(
      limits.read_bytes(source / model_files.METADATA_FILE, MAX_BYTES)
    )
    calls += map(_screen_metadata, metadata.nodes)
    (destination / model_files.METADATA_FILE).write_bytes(
      metadata.SerializeToString()
    )
  if not calls:
    raise ValueError(_NOT_KERAS)
  return max(len(calls), *calls)
