"""`ipu.eager.backprop`: collects what `capture_upstream_gradients` records."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.ipu_model.runtime import capture


class GradientCaptureContext:
  """Collects from when it is entered until `captured_gradients` is first read.

  To leave its `with` does not close it.
  """

  _records: capture.Records | None = None

  def __enter__(self) -> Any:
    capture.close(self._records)
    self._records = capture.open_records()
    return self

  def __exit__(self, *exception: object) -> None:
    pass

  def __del__(self) -> None:
    capture.close(self._records)

  @property
  def captured_gradients(self) -> capture.Records | None:
    """The gradients by tag, or None if it has not been entered."""
    capture.close(self._records)
    return self._records

  @captured_gradients.setter
  def captured_gradients(self, value: object) -> None:
    raise ValueError("captured_gradients is a read only property.")


class GradientCaptureTape(tf.GradientTape, GradientCaptureContext):
  """A tape that is such a context too, which its `gradient` closes."""

  def __enter__(self) -> GradientCaptureTape:
    GradientCaptureContext.__enter__(self)
    return super().__enter__()

  def gradient(self, *args: Any, **kwargs: Any) -> Nest:
    try:
      return super().gradient(*args, **kwargs)
    finally:
      capture.close(self._records)


def num_gradient_collection_tapes() -> int:
  """Returns how many collectors are open."""
  return capture.count_open()
