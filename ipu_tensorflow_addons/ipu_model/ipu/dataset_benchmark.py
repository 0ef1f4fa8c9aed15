"""`ipu.dataset_benchmark`: measures how fast the host can give a dataset."""

from __future__ import annotations

import functools
import json

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons.ipu_model.ipu.ipu_infeed_queue import IPUInfeedQueue
from ipu_tensorflow_addons.ipu_model.runtime import errors, feeds, tracing


def dataset_benchmark(
  dataset: tf.data.Dataset,
  number_of_epochs: int,
  elements_per_epochs: int,
  print_stats: bool = True,
  apply_debug_options: bool = True,
  do_memcpy: bool = True,
) -> tf.Tensor:
  """Reads epochs from one iterator, and returns their figures.

  Returns:
    A string tensor of shape `[1]`, with JSON of the form `{"epochs": [...]}`.
  """
  if not isinstance(dataset, tf.data.Dataset):
    raise TypeError(f"Expected `dataset` to be a dataset, but got {dataset!r}.")
  if min(number_of_epochs, elements_per_epochs) < 1:
    raise ValueError(
      "Expected `number_of_epochs` and `elements_per_epochs` to be at least 1, "
      f"but they are {number_of_epochs} and {elements_per_epochs}."
    )
  report = functools.partial(_report, elements_per_epochs, print_stats)

  def measure() -> tf.Tensor:
    iterator = feeds.host_iterator(dataset)
    size = tf.constant(0.0, tf.float64)
    marks: list[tf.Tensor] = []
    for epoch in range(number_of_epochs + 1):
      if epoch:
        with tf.control_dependencies([marks[-1]]):
          size = tracing.repeat(
            elements_per_epochs, lambda _, n: n + _read(iterator), size
          )
      with tf.control_dependencies([size]):
        marks.append(tf.stack([tf.timestamp(), size]))
    return tf.reshape(tf.numpy_function(report, [marks], tf.string), [1])

  with tf.device("/device:CPU:0"), errors.untagging():
    return tracing.trace_once(measure)()


def infeed_benchmark(
  infeed_queue: IPUInfeedQueue,
  number_of_epochs: int,
  elements_per_epochs: int,
  print_stats: bool = True,
  do_memcpy: bool = True,
) -> tf.Tensor:
  """Does as `dataset_benchmark`, for the dataset of an infeed."""
  if not isinstance(infeed_queue, IPUInfeedQueue):
    raise TypeError(
      f"Expected `infeed_queue` to be an IPUInfeedQueue, not {infeed_queue!r}."
    )
  return dataset_benchmark(
    infeed_queue._dataset, number_of_epochs, elements_per_epochs, print_stats
  )


def _read(iterator: tf.data.Iterator) -> tf.Tensor:
  """Takes an element, and returns how many bytes it has."""
  sizes = [
    tf.size(x, tf.int64) * (x.dtype.size or 1)
    for x in tf.nest.flatten(next(iterator))
  ]
  error = errors.invalid_argument(
    "The dataset has a tensor with a dimension of size 0. Leave that one out."
  )
  with tf.control_dependencies(
    [errors.unless(tf.reduce_min(sizes) > 0, error)]
  ):
    return tf.cast(tf.add_n(sizes), tf.float64)


def _report(elements: int, prints: bool, marks: np.ndarray) -> str:
  """Returns the JSON, given the time and the bytes before each epoch."""
  epochs = []
  for seconds, size in np.diff(marks, axis=0).tolist():
    seconds = max(seconds, 1e-6)  # That is the clock's resolution.
    epochs.append(
      {
        "elements_processed": elements,
        "total_bytes_processed": int(size),
        "time_elapsed": seconds,
        "elements_per_second": elements / seconds,
        "bandwidth": size / seconds / 1e9,
      }
    )
    if prints:
      print(f"Processed: {elements / seconds:.1f} elements/second.")
      print(f"Bandwidth: {size / seconds / 1e9:.3f} GB/s.")
  return json.dumps({"epochs": epochs})
