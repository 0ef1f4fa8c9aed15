"""Finds the inputs on which two models are compared."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Model, Nest
from ipu_tensorflow_addons.compat import keras_internals

MAX_BYTES = 2**30

# What fills a shape's open sizes: the first, and any others. Two rounds show
# that an export has fixed neither.
_OPEN_SIZES = ((4, 32), (3, 48))
# Integers that are not ids, such as lengths and segments, stay below this.
_OTHER_INTEGERS = 2


def read(path: Path) -> dict[str, np.ndarray]:
  """Returns the arrays in a file from `numpy.savez` or `numpy.save`."""
  try:
    if zipfile.is_zipfile(path):
      with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    else:
      size = path.stat().st_size
    if size > MAX_BYTES:
      raise MemoryError
    loaded = np.load(path, allow_pickle=False)
    arrays = (
      {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    )
  except MemoryError:
    raise ValueError(
      f"{path} is over the limit, 1 GiB. Give fewer rows."
    ) from None
  except (ValueError, EOFError, zipfile.BadZipFile):
    arrays = {}
  if not arrays or not all(isinstance(x, np.ndarray) for x in arrays.values()):
    raise ValueError(
      f"{path} holds no arrays of numbers. Write it with numpy.savez."
    )
  return arrays


def signature(model: Model, arrays: dict[str, np.ndarray] | None) -> Nest:
  """Returns a named `TensorSpec` for each of a model's inputs.

  A subclassed model records no dtypes, so the sample gives those if there is
  one.
  """
  if not keras_internals.is_subclassed(model) and model.built:
    inputs = keras_internals.graph_inputs(model)
    if isinstance(inputs, (list, tuple)) and len(inputs) == 1:
      inputs = inputs[0]
    return tf.nest.map_structure(
      lambda x: tf.TensorSpec(x.shape, x.dtype, x.name), inputs
    )
  built_for = keras_internals.input_specs(model)
  if arrays is None and built_for is None:
    raise ValueError(
      f"{model.name} has not been called, so its inputs are unknown. Give "
      "--sample."
    )
  if arrays is None:
    specs = {
      f"input_{i}": spec for i, spec in enumerate(tf.nest.flatten(built_for))
    }
  else:
    specs = {
      name: tf.TensorSpec(x.shape, _narrowed(x.dtype))
      for name, x in arrays.items()
    }
  specs = {
    name: tf.TensorSpec([None, *spec.shape[1:]], spec.dtype, name)
    for name, spec in specs.items()
  }
  are_named = arrays and "arr_0" not in arrays and len(arrays) > 1
  if are_named and (built_for is None or isinstance(built_for, dict)):
    return specs
  flat = list(specs.values())
  if built_for is not None and len(tf.nest.flatten(built_for)) == len(flat):
    return tf.nest.pack_sequence_as(built_for, flat)
  return flat if len(flat) > 1 else flat[0]


def _narrowed(dtype: np.dtype) -> tf.DType:
  """Returns the dtype for an array, which NumPy by default makes too wide."""
  return tf.as_dtype(
    {"float64": "float32", "int64": "int32"}.get(dtype.name, dtype)
  )


def given(
  arrays: dict[str, np.ndarray], specs: Sequence[tf.TensorSpec]
) -> list[np.ndarray]:
  """Returns a sample's array for each input, by name or else by position."""
  names = [spec.name for spec in specs]
  is_positional = len(arrays) == len(specs) and (
    "arr_0" in arrays or len(specs) == 1
  )
  if not (is_positional or set(names) <= set(arrays)):
    raise ValueError(
      f"The model's inputs are {names}, but the sample has {list(arrays)}. "
      "Name its arrays so."
    )
  found = (
    [arrays[name] for name in names]
    if set(names) <= set(arrays)
    else list(arrays.values())
  )
  fitted = []
  for array, spec in zip(found, specs):
    rows = spec.shape[0] if spec.shape.rank and array.ndim else None
    array = array[:rows] if array.ndim else array
    if not array.size or not spec.shape.is_compatible_with(array.shape):
      raise ValueError(
        f"The input {spec.name} is {spec.shape}, but the sample's is "
        f"{array.shape}. Give it that shape."
      )
    fitted.append(
      array
      if spec.dtype == tf.string
      else array.astype(spec.dtype.as_numpy_dtype)
    )
  return fitted


def made_up(
  model: Model, specs: Sequence[tf.TensorSpec]
) -> Iterator[list[np.ndarray]]:
  """Yields seeded random inputs. Every other row is padded with zeros."""
  random = np.random.default_rng(0)
  tables = _tables_by_input(model)
  for batch, size in _OPEN_SIZES:
    arrays = []
    for spec in specs:
      shape = [
        (size if axis else batch) if x is None else x
        for axis, x in enumerate(spec.shape)
      ]
      if spec.dtype == tf.string:
        raise ValueError(f"The input {spec.name} is text. Give --sample.")
      if spec.name in tables or not spec.dtype.is_floating:
        array = random.integers(
          0, tables.get(spec.name, _OTHER_INTEGERS), shape
        )
      else:
        array = random.normal(size=shape)
      if len(shape) > 1 and shape[1] > 2:
        array[1::2, -shape[1] // 3 :] = 0
      arrays.append(array.astype(spec.dtype.as_numpy_dtype))
    yield arrays


def _tables_by_input(model: Model) -> dict[str, int]:
  """Returns the size of the smallest table in which each input is looked up."""
  if keras_internals.is_subclassed(model):
    return {}
  return {
    x.name: rows
    for x in tf.nest.flatten(keras_internals.graph_inputs(model))
    if (rows := _table_rows(x))
  }


def _table_rows(x: keras.KerasTensor) -> int | None:
  """Follows a tensor through layers that have no weights, to any embeddings."""
  sizes, pending, seen = [], [x], set()
  while pending:
    tensor = pending.pop()
    for node in tensor._keras_history.operation._outbound_nodes:
      layer = node.operation
      is_its_input = any(other is tensor for other in node.input_tensors)
      if not is_its_input or (id(node), id(tensor)) in seen:
        continue
      seen.add((id(node), id(tensor)))
      if hasattr(layer, "embeddings"):
        sizes.append(layer.input_dim)
      elif isinstance(layer, keras.Model) and not keras_internals.is_subclassed(
        layer
      ):
        inner = tf.nest.flatten(keras_internals.graph_inputs(layer))
        pending += [
          y for y, outer in zip(inner, node.input_tensors) if outer is tensor
        ]
      elif not getattr(layer, "weights", None):
        pending += node.outputs
  return min(sizes, default=None)
