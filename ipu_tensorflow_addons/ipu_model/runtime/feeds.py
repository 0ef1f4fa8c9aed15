"""Says what infeeds and outfeeds carry, and which iterators are the host's.

In an `IPUStrategy`'s scope, `iter(dataset)` gives an infeed, which only a
compiled program may read. Code that reads a dataset on the host while that
scope is open must say so, with `host_iterator` or `reading_on_host`.
"""

from __future__ import annotations

import contextlib
import contextvars
from typing import Iterator

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.ipu_model.runtime import errors

_MAX_PREFETCH_DEPTH = 255
_DTYPES = (tf.float16, tf.float32, tf.int32, tf.int8, tf.uint8, tf.bool)

_is_reading_on_host = contextvars.ContextVar("reading_on_host", default=False)


def check_dataset(
  dataset: tf.data.Dataset, prefetch_depth: int | None = None
) -> None:
  """Raises a ValueError unless an infeed can be made with these arguments."""
  for spec in tf.nest.flatten(dataset.element_spec):
    if not spec.shape.is_fully_defined():
      raise ValueError(
        f"Output shape {spec.shape} is not fully defined, and an IPU needs "
        "static shapes. Batch the dataset with drop_remainder=True."
      )
  if prefetch_depth is None:
    return
  if not 1 <= prefetch_depth <= _MAX_PREFETCH_DEPTH:
    raise ValueError(
      f"`prefetch_depth` must be from 1 to {_MAX_PREFETCH_DEPTH}, but is "
      f"{prefetch_depth}."
    )


def refusal(specs: Nest) -> tf.errors.OpError | None:
  """Returns the error for tensors that no feed can carry, or else None."""
  for index, spec in enumerate(tf.nest.flatten(specs)):
    if spec.dtype not in _DTYPES:
      return errors.failed_precondition(
        f"Unsupported datatype {spec.dtype.name} on index {index} of a feed. "
        f"Cast it to one of {', '.join(dtype.name for dtype in _DTYPES)}."
      )
    if spec.shape.num_elements() == 0:
      return errors.invalid_argument(
        f"A feed cannot carry the shape {spec.shape}, on index {index}, which "
        "has a dimension of size 0. Leave that tensor out."
      )
  return None


@contextlib.contextmanager
def reading_on_host() -> Iterator[None]:
  """Opens a scope in which `iter(dataset)` gives an ordinary iterator."""
  token = _is_reading_on_host.set(True)
  try:
    yield
  finally:
    _is_reading_on_host.reset(token)


def is_reading_on_host() -> bool:
  return _is_reading_on_host.get()


def host_iterator(dataset: tf.data.Dataset) -> tf.data.Iterator:
  """Returns an ordinary iterator, even in an `IPUStrategy`'s scope."""
  with reading_on_host():
    return iter(dataset)
