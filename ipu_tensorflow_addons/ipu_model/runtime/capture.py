"""Records the gradients that reach chosen tensors, for an optimizer to see."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any, Callable, Dict, Iterator, List

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest, Optimizer

# By tag, a gradient for each tensor that was captured under it.
Records = Dict[str, List[tf.Tensor]]

_open: list[Records] = []


def open_records() -> Records:
  """Returns new records, which get every gradient until they are closed."""
  _open.append({})
  return _open[-1]


def close(records: Records | None) -> None:
  _open[:] = [other for other in _open if other is not records]


def count_open() -> int:
  return len(_open)


@contextlib.contextmanager
def collecting() -> Iterator[Records]:
  records = open_records()
  try:
    yield records
  finally:
    close(records)


def capture(values: Nest, tag: str) -> Nest:
  """Returns a nest unchanged. The gradients that reach it are recorded."""

  def record(*gradients: tf.Tensor | None) -> list[tf.Tensor | None]:
    if not _open:
      raise RuntimeError(
        "capture_upstream_gradients may only be used within the context of a "
        "GradientCaptureTape or a GradientCaptureContext."
      )
    if tag in _open[-1]:
      raise ValueError(
        f"Gradient exists for the tag {tag!r}. Give each capture its own tag."
      )
    _open[-1][tag] = [
      tf.zeros_like(x) if dx is None else tf.convert_to_tensor(dx)
      for x, dx in zip(flat, gradients)
    ]
    return list(gradients)

  @tf.custom_gradient
  def identity(
    *tensors: tf.Tensor,
  ) -> tuple[list[tf.Tensor], Callable[..., Any]]:
    return list(map(tf.identity, tensors)), record

  flat = list(map(tf.convert_to_tensor, tf.nest.flatten(values)))
  return tf.nest.pack_sequence_as(values, tf.nest.flatten(identity(*flat)))


def is_wanted_by(optimizer: Optimizer) -> bool:
  """Returns whether an optimizer's `apply_gradients` takes `captured_grads`."""
  if hasattr(optimizer, "supports_captured_grads"):
    return bool(optimizer.supports_captured_grads)
  parameter = inspect.signature(optimizer.apply_gradients).parameters.get(
    "captured_grads"
  )
  return parameter is not None and parameter.kind is parameter.KEYWORD_ONLY
