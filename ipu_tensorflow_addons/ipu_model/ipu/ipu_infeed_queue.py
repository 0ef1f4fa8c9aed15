"""`ipu.ipu_infeed_queue`: streams of data from the host."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow as tf
from tensorflow.python.data.ops import iterator_ops

from ipu_tensorflow_addons.ipu_model import patching
from ipu_tensorflow_addons.ipu_model.ipu import ipu_strategy

_DEEPEST_PREFETCH = 255


def check_dataset(
  dataset: tf.data.Dataset, prefetch_depth: int | None = None
) -> None:
  for spec in tf.nest.flatten(dataset.element_spec):
    if not spec.shape.is_fully_defined():
      raise ValueError(
        f"The dataset's shape {spec.shape} is not fully defined, and an IPU "
        "needs static shapes. Batch it with drop_remainder=True."
      )
  if (
    prefetch_depth is not None and not 1 <= prefetch_depth <= _DEEPEST_PREFETCH
  ):
    raise ValueError(
      f"`prefetch_depth` must be from 1 to {_DEEPEST_PREFETCH}, but is "
      f"{prefetch_depth}."
    )


class IPUIterator(iterator_ops.OwnedIterator):
  """An iterator that can be read only inside a `tf.function`."""

  def __init__(self, dataset: tf.data.Dataset, **kwargs: Any) -> None:
    check_dataset(dataset, kwargs.get("prefetch_depth"))
    super().__init__(dataset)

  def _next_internal(self) -> Any:
    if tf.executing_eagerly():
      raise RuntimeError(
        "An IPU's iterator cannot be read eagerly. Read it in a tf.function, "
        "or make the IPUStrategy with enable_dataset_iterators=False."
      )
    return super()._next_internal()


class IPUInfeedQueue:
  """Feeds a dataset to `ipu.loops`. Replicas take its elements in turn."""

  def __init__(
    self,
    dataset: tf.data.Dataset,
    device_ordinal: int | None = None,
    prefetch_depth: int | None = None,
    optimise_latency: bool = False,
  ) -> None:
    check_dataset(dataset, prefetch_depth)
    self._dataset = dataset
    self.dequeued = False
    self.number_of_tuple_elements = len(tf.nest.flatten(dataset.element_spec))
    with tf.init_scope():
      if tf.executing_eagerly():
        self._iterator = iterator_ops.OwnedIterator(dataset)
      else:
        self._iterator = tf.compat.v1.data.make_initializable_iterator(dataset)

  @property
  def initializer(self) -> tf.Operation | None:
    if isinstance(self._iterator, iterator_ops.OwnedIterator):
      return None
    return self._iterator.initializer

  @property
  def deleter(self) -> tf.Operation | None:
    return tf.no_op()

  def get_next(self) -> None:
    raise ValueError(
      "Only ipu.loops can read an infeed. Pass it as `infeed_queue`."
    )

  def _dequeue(self) -> Any:
    self.dequeued = True
    return self._iterator.get_next()


def install() -> None:
  @patching.around(tf.compat.v2.data.Dataset, "__iter__")
  def _(original: Callable[..., Any], dataset: tf.data.Dataset) -> Any:
    strategy = ipu_strategy.current()
    if (
      strategy
      and strategy.enable_dataset_iterators
      and not patching.called_by_library(2)
    ):
      return IPUIterator(dataset)
    return original(dataset)
