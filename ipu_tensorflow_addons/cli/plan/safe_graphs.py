"""Screens a SavedModel from someone else, before Keras 2 sees it.

A SavedModel is a TensorFlow program, and loading runs parts of it. Keras gets a
copy whose functions only compute, with no checkpoint and no assets.
"""

from __future__ import annotations

import json
import reprlib
from pathlib import Path
from typing import Any, Iterable, Iterator

from tensorflow.core.protobuf import saved_model_pb2

from ipu_tensorflow_addons._support import limits
from ipu_tensorflow_addons.cli.plan import safe_configs
from ipu_tensorflow_addons.compat import keras_internals, pure_functions

GRAPH_FILE = "saved_model.pb"
MAX_BYTES = 256 * 2**20  # For each of the two files.

_METADATA_FILE = "keras_metadata.pb"


def _functions_called_by(nodes: Iterable[Any]) -> Iterator[str]:
  for node in nodes:
    for attribute in node.attr.values():
      yield attribute.func.name
      yield from (function.name for function in attribute.list.func)


def _keep_pure_functions(meta_graph: Any) -> None:
  """Drops the functions that no object reaches, and checks all the others.

  Every SavedModel has two that read and write its checkpoint, which go.
  """
  library = meta_graph.graph_def.library
  functions = {f.signature.name: f for f in library.function}
  pending, reached = list(meta_graph.object_graph_def.concrete_functions), set()
  for gradient in getattr(library, "registered_gradients", ()):
    pending.append(gradient.gradient_func)
  while pending:
    name = pending.pop()
    if name in functions and name not in reached:
      reached.add(name)
      pending += _functions_called_by(functions[name].node_def)
  for index in reversed(range(len(library.function))):
    if library.function[index].signature.name not in reached:
      del library.function[index]
  for function in library.function:
    for node in function.node_def:
      if node.op not in pure_functions.pure_operations():
        raise safe_configs.Unsafe(
          f"its graph has the operation {reprlib.repr(node.op)}"
        )


def _screen_metadata(holder: Any) -> int:
  """Rewrites a Keras object's description. Returns its number of calls."""
  metadata = safe_configs.screened(
    json.loads(holder.metadata), hide_unsafe=True
  )
  holder.metadata = json.dumps(metadata)
  return safe_configs.count_calls(metadata)


def write_screened_copy(source: Path, destination: Path) -> int:
  """Copies a SavedModel's structure. Returns its number of calls of layers."""
  saved = saved_model_pb2.SavedModel.FromString(
    limits.read_bytes(source / GRAPH_FILE, MAX_BYTES)
  )
  # TensorFlow 1's have no objects, and loading one runs its main graph.
  if [g.HasField("object_graph_def") for g in saved.meta_graphs] != [True]:
    raise ValueError("It is a SavedModel, but not one of a Keras model.")
  _keep_pure_functions(saved.meta_graphs[0])
  calls = [
    _screen_metadata(node.user_object)  # Keras kept it here until 2.5.
    for node in saved.meta_graphs[0].object_graph_def.nodes
    if node.user_object.metadata
  ]
  (destination / GRAPH_FILE).write_bytes(saved.SerializeToString())

  if (source / _METADATA_FILE).exists():
    messages = keras_internals.module(
      "saving.saved_model.load"
    ).saved_metadata_pb2
    metadata = messages.SavedMetadata.FromString(
      limits.read_bytes(source / _METADATA_FILE, MAX_BYTES)
    )
    calls += map(_screen_metadata, metadata.nodes)
    (destination / _METADATA_FILE).write_bytes(metadata.SerializeToString())
  if not calls:
    raise ValueError("It is a SavedModel, but not one of a Keras model.")
  return max(len(calls), *calls)
