"""Turns the arguments of fit, evaluate and predict into an IPU's dataset."""

from __future__ import annotations

import collections.abc
import math
from typing import Iterator, Mapping

import numpy as np
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals
from ipu_tensorflow_addons.ipu_model.runtime import errors, feeds

_DEFAULT_BATCH_SIZE = 32


def _is_number_list(value: object) -> bool:
  """Returns whether a list is one array, and not a list of arrays."""
  return (
    isinstance(value, list)
    and bool(value)
    and (np.isscalar(value[0]) or _is_number_list(value[0]))
  )


def _as_tensors(data: Nest) -> Nest:
  """Returns a nest of arrays as tensors, with tuples in place of its lists."""
  if data is None:
    return None
  if isinstance(data, dict):
    return {key: _as_tensors(value) for key, value in data.items()}
  if isinstance(data, (list, tuple)) and not _is_number_list(data):
    return tuple(map(_as_tensors, data))
  return _without_float64(
    tf.convert_to_tensor(data if tf.is_tensor(data) else np.asarray(data))
  )


def _without_float64(tensor: tf.Tensor) -> tf.Tensor:
  if tensor.dtype != tf.float64:
    return tensor
  if not KERAS_3:
    utilities = keras_internals.module("engine.base_layer_utils")
    if not utilities.v2_dtype_behavior_enabled():
      raise errors.failed_precondition(
        "Unsupported datatype float64 in a model's data. Cast it to float32."
      )
  return tf.cast(tensor, tf.float32)


def _prepared(tensor: tf.Tensor) -> tf.Tensor:
  """Returns part of a batch as Keras 2.6 has it. Rank 1 becomes a column."""
  tensor = _without_float64(tensor)
  return tensor[:, None] if tensor.shape.rank == 1 else tensor


def _with_prepared_parts(dataset: tf.data.Dataset) -> tf.data.Dataset:
  specs = dataset.element_spec
  if not any(
    x.dtype == tf.float64 or x.shape.rank == 1 for x in tf.nest.flatten(specs)
  ):
    return dataset

  def prepare(*parts: Nest) -> Nest:
    element = parts if isinstance(specs, tuple) else parts[0]
    return tf.nest.map_structure(_prepared, element)

  return dataset.map(prepare)


def specs_of(batch: Nest) -> Nest:
  """Returns the nest of TensorSpecs of one batch of arrays."""
  return tf.nest.map_structure(tf.TensorSpec.from_tensor, _as_tensors(batch))


def split(arrays: Nest, fraction: float) -> tuple[Nest, Nest]:
  """Returns the first samples of each array, and the last `fraction`."""
  if isinstance(arrays[0], tf.data.Dataset):
    raise ValueError("`validation_split` needs arrays. Give `validation_data`.")
  tensors = _as_tensors(arrays)
  boundary = int(len(tf.nest.flatten(tensors)[0]) * (1 - fraction))

  def take(rows: slice) -> Nest:
    return tf.nest.map_structure(
      lambda tensor: None if tensor is None else tensor[rows], tensors
    )

  return take(slice(boundary)), take(slice(boundary, None))


def _from_arrays(
  data: Nest, batch_size: int | None, steps: int | None, shuffle: bool | str
) -> tuple[tf.data.Dataset, int]:
  """Returns an endless dataset of batches, and how many make an epoch."""
  sizes = {len(tensor) for tensor in tf.nest.flatten(data)}
  if len(sizes) != 1:
    raise ValueError(f"All arrays must have one length, but they have {sizes}.")
  (samples,) = sizes
  if not samples:
    raise TypeError("The arrays are empty, so the dataset length is unknown.")
  batch_size = batch_size or (
    math.ceil(samples / steps) if steps else _DEFAULT_BATCH_SIZE
  )
  if samples % batch_size:
    raise ValueError(
      f"The provided set of data has a partial batch: `batch_size`, "
      f"{batch_size}, does not divide its {samples} samples. Drop or add some."
    )

  def order(_: tf.Tensor) -> tf.data.Dataset:
    indices = (
      tf.random.shuffle(tf.range(samples)) if shuffle else tf.range(samples)
    )
    return tf.data.Dataset.from_tensor_slices(
      tf.reshape(indices, [-1, batch_size])
    )

  # Endless, so that each epoch gets another order even with a global seed.
  indices = tf.data.Dataset.range(1).repeat().flat_map(order)
  batches = tf.data.Dataset.zip(
    (indices, tf.data.Dataset.from_tensors(data).repeat())
  ).map(
    lambda rows, data: tf.nest.map_structure(lambda t: tf.gather(t, rows), data)
  )
  return batches, samples // batch_size


class Feed:
  """A dataset of static batches, made from the arguments of `fit` and its like.

  Attributes:
    batches: How many batches make an epoch.
    spec: The TensorSpecs of a batch.
    inputs: Those of its `x`.
  """

  def __init__(
    self,
    x: Nest,
    y: Nest = None,
    sample_weight: Nest = None,
    *,
    batch_size: int | None = None,
    steps: int | None = None,
    epochs: int = 1,
    shuffle: bool | str = False,
    class_weight: Mapping[int, float] | None = None,
  ) -> None:
    if isinstance(x, (collections.abc.Iterator, keras.utils.Sequence)):
      raise ValueError(
        f"The input, a {type(x).__name__}, is not compatible with the IPU's "
        "requirement of static shapes. Use a tf.data.Dataset."
      )
    self._is_arrays = not isinstance(x, tf.data.Dataset)
    if self._is_arrays:
      data = keras.utils.pack_x_y_sample_weight(
        *_as_tensors((x, y, sample_weight))
      )
      if y is None or not isinstance(data, tuple):
        data = (_as_tensors(x),)
      dataset, length = _from_arrays(data, batch_size, steps, shuffle)
    elif y is not None or sample_weight is not None:
      raise ValueError(
        "With a dataset, `y` and `sample_weight` go in the dataset."
      )
    else:
      dataset, length = x, int(x.cardinality())
    feeds.check_dataset(dataset)

    if steps is None and length < 0:
      is_endless = length == tf.data.INFINITE_CARDINALITY
      raise ValueError(
        "Could not infer the size of the data. "
        + ("When providing an infinite dataset, you" if is_endless else "You")
        + " must specify the number of steps to run."
      )
    self.batches = length if steps is None else steps
    # As in Keras, epochs of only part of a dataset carry on through it.
    self._restarts = self.batches == length
    needed = self.batches * (1 if self._restarts or self._is_arrays else epochs)
    if 0 <= length < needed:
      raise ValueError(
        f"The input does not have enough data: it has {length} batches, and "
        f"{needed} are needed. Use fewer steps, or repeat the dataset."
      )

    if class_weight:
      dataset = dataset.map(
        lambda *parts: _with_class_weights(parts, class_weight)
      )
    dataset = _with_prepared_parts(dataset)
    self._dataset = dataset.prefetch(2) if self._is_arrays else dataset
    self._iterator: Iterator[Nest] | None = None
    self.spec = dataset.element_spec
    self.inputs = keras.utils.unpack_x_y_sample_weight(self.spec)[0]

  def iterator(self, batches_used: int) -> Iterator[Nest]:
    """Returns an epoch's iterator, given how many batches the last used."""
    if self._iterator is None or (self._restarts and not self._is_arrays):
      self._iterator = feeds.host_iterator(self._dataset)
    elif self._restarts:
      for _ in range(self.batches - batches_used):
        next(self._iterator)
    return self._iterator


def _with_class_weights(
  parts: tuple[Nest, ...], weights: Mapping[int, float]
) -> Nest:
  """Returns a batch whose sample weights are multiplied by its classes'."""
  x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(parts)
  is_one_hot = y.shape.rank == 2 and y.shape[1] > 1
  classes = (
    tf.argmax(y, 1) if is_one_hot else tf.cast(tf.reshape(y, [-1]), tf.int64)
  )
  table = [float(weights.get(index, 1)) for index in range(max(weights) + 1)]
  factor = 1.0 if sample_weight is None else tf.cast(sample_weight, tf.float32)
  return x, y, tf.gather(table, classes) * factor
