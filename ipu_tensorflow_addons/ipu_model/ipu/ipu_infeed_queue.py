"""`ipu.ipu_infeed_queue`: streams of data from the host."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.compat import tf_internals
from ipu_tensorflow_addons.ipu_model.runtime import infeeds


class IPUIterator(tf_internals.iterator_ops.OwnedIterator):
  """An iterator that can be read only inside a `tf.function`."""

  def __init__(self, dataset: tf.data.Dataset, **kwargs: Any) -> None:
    infeeds.check_dataset(dataset, kwargs.get("prefetch_depth"))
    super().__init__(dataset)

  def _next_internal(self) -> Nest:
    if tf.executing_eagerly():
      raise RuntimeError(
        "An IPU's iterator cannot be read eagerly. Read it in a tf.function, "
        "or make the IPUStrategy with enable_dataset_iterators=False."
      )
    return super()._next_internal()


class IPUInfeedQueue:
  """Feeds a dataset to `ipu.loops`. Replicas take its elements in turn.

  Attributes:
    dequeued: Whether a loop that reads it has been traced.
    number_of_tuple_elements: How many tensors an element has.
  """

  def __init__(
    self,
    dataset: tf.data.Dataset,
    device_ordinal: int | None = None,
    prefetch_depth: int | None = None,
    optimise_latency: bool = False,
  ) -> None:
    infeeds.check_dataset(dataset, prefetch_depth)
    self._dataset = dataset
    self.dequeued = False
    self.number_of_tuple_elements = len(tf.nest.flatten(dataset.element_spec))
    with tf.init_scope():
      self._is_eager = tf.executing_eagerly()
      if self._is_eager:
        self._iterator = tf_internals.iterator_ops.OwnedIterator(dataset)
      else:
        self._iterator = tf.compat.v1.data.make_initializable_iterator(dataset)

  @property
  def initializer(self) -> tf.Operation | None:
    """The operation that a session must run first, or None in eager mode."""
    return None if self._is_eager else self._iterator.initializer

  @property
  def deleter(self) -> tf.Operation | None:
    """An operation that does nothing, as the model has no stream to free."""
    return tf.no_op()

  def get_next(self) -> None:
    raise ValueError(
      "Only ipu.loops can read an infeed. Pass it as `infeed_queue`."
    )

  def _dequeue(self) -> Nest:
    self.dequeued = True
    return self._iterator.get_next()
