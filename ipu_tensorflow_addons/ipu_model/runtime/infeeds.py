"""Says which datasets an IPU can read, and which iterators are the host's.

In an `IPUStrategy`'s scope, `iter(dataset)` gives an infeed, which only a
compiled program may read. Code that reads a dataset on the host while that
scope is open must say so, with `host_iterator` or `reading_on_host`.
"""

from __future__ import annotations

import contextlib
import contextvars
from typing import Iterator

import tensorflow as tf

_MAX_PREFETCH_DEPTH = 255

_is_reading_on_host = contextvars.ContextVar("reading_on_host", default=False)


def check_dataset(
  dataset: tf.data.Dataset, prefetch_depth: int | None = None
) -> None:
  """Raises a ValueError unless an infeed can be made with these arguments."""
  for spec in tf.nest.flatten(dataset.element_spec):
    if not spec.shape.is_fully_defined():
      raise ValueError(
        f"The dataset's shape {spec.shape} is not fully defined, and an IPU "
        "needs static shapes. Batch it with drop_remainder=True."
      )
  if prefetch_depth is None:
    return
  if not 1 <= prefetch_depth <= _MAX_PREFETCH_DEPTH:
    raise ValueError(
      f"`prefetch_depth` must be from 1 to {_MAX_PREFETCH_DEPTH}, but is "
      f"{prefetch_depth}."
    )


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
