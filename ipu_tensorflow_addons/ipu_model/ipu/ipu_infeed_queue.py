"""`ipu.ipu_infeed_queue`: streams of data from the host."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, NoReturn

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.compat import tf_internals
from ipu_tensorflow_addons.ipu_model.runtime import (
  errors,
  feeds,
  markers,
  tracing,
)


@dataclasses.dataclass
class _Stream:
  """What an IPU's runtime knows of an infeed. It does not keep the dataset."""

  is_open: bool = False
  replicas: int | None = None

  def open(self) -> None:
    self.is_open = True

  def close(self) -> None:
    if not self.is_open:
      raise errors.not_found(
        f"Infeed with id='{id(self)}' does not exist. Run its initializer."
      )
    self.is_open, self.replicas = False, None

  def check(self, target: markers.Target) -> None:
    self.replicas = self.replicas or target.replicas
    if self.replicas != target.replicas:
      raise errors.failed_precondition(
        "An infeed cannot be used with different replication factors, here "
        f"{self.replicas} and then {target.replicas}. Make another."
      )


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
    feeds.check_dataset(dataset, prefetch_depth)
    self._dataset = dataset
    self._stream = _Stream()
    self._has_initializer = False
    self.dequeued = False
    self.number_of_tuple_elements = len(tf.nest.flatten(dataset.element_spec))
    with tf.init_scope(), tf.device("/device:CPU:0"):
      self._is_eager = tf.executing_eagerly()
      if self._is_eager:
        self._iterator = tf_internals.iterator_ops.OwnedIterator(dataset)
      else:
        self._iterator = tf.compat.v1.data.make_initializable_iterator(dataset)

  @property
  def initializer(self) -> tf.Operation | None:
    """The operation that starts the feed. Eagerly, reading this runs it."""
    if self._has_initializer and not self._is_eager:
      raise ValueError(
        "An infeed's initializer can only be accessed once. Keep the operation."
      )
    self._has_initializer = True
    refusal = feeds.refusal(self._dataset.element_spec)
    with tf.device("/device:CPU:0"):
      opened = errors.run_on_host(
        functools.partial(_raise, refusal) if refusal else self._stream.open
      )
      if not self._is_eager:
        return tf.group(opened, self._iterator.initializer)
      return tf.raw_ops.MakeIterator(
        dataset=self._dataset._variant_tensor,
        iterator=self._iterator._iterator_resource,
      )

  @property
  def deleter(self) -> tf.Operation | None:
    """The operation that ends the feed. Eagerly, reading this runs it."""
    return errors.run_on_host(self._stream.close)

  def get_next(self) -> NoReturn:
    raise ValueError(
      "`get_next()` is deprecated for an infeed. Pass it to ipu.loops, as "
      "`infeed_queue`."
    )

  def _dequeue(self) -> Nest:
    self.dequeued = True
    tracing.keep_alive(self._iterator)
    markers.checked(0, self._stream.check)
    if refusal := feeds.refusal(self._dataset.element_spec):
      markers.refused(0, refusal)
    return self._iterator.get_next()


class IPUIterator(tf_internals.iterator_ops.OwnedIterator):
  """An iterator that can be read only inside a `tf.function`.

  It is made from a dataset and the keywords of `IPUInfeedQueue`, or from the
  `infeed_spec` and `element_spec` of another, whose stream it then shares.
  """

  def __init__(
    self,
    dataset: tf.data.Dataset | None = None,
    infeed_spec: Any = None,
    element_spec: Nest = None,
    **kwargs: Any,
  ) -> None:
    if dataset is not None:
      feeds.check_dataset(dataset, kwargs.get("prefetch_depth"))
      if refusal := feeds.refusal(dataset.element_spec):
        raise refusal
      super().__init__(dataset)
    elif infeed_spec is not None and element_spec is not None:
      super().__init__(components=infeed_spec, element_spec=element_spec)
    else:
      raise ValueError(
        "Either `dataset` or both `infeed_spec` and `element_spec` need to be "
        "provided."
      )

  @property
  def infeed_spec(self) -> Any:
    """What identifies the stream."""
    return self._type_spec._to_components(self)

  def get_next_as_optional(self) -> NoReturn:
    raise NotImplementedError(
      "An IPU's iterator cannot tell that it has ended. Use `next` in a loop."
    )

  def _next_internal(self) -> Nest:
    if tf.executing_eagerly():
      raise RuntimeError(
        "An IPU's iterator cannot be read eagerly. Read it in a tf.function, "
        "or make the IPUStrategy with enable_dataset_iterators=False."
      )
    return super()._next_internal()

  def _serialize_to_tensors(self) -> NoReturn:
    raise NotImplementedError(
      "An IPU's iterator cannot be saved. Leave it out of the checkpoint."
    )

  _gather_saveables_for_checkpoint = _serialize_to_tensors

  def _restore_from_tensors(self, restored_tensors: Any) -> NoReturn:
    self._serialize_to_tensors()


class IPUOwnedIterator(IPUIterator):
  """The iterator that `iter(dataset)` gives in a strategy's scope."""


def _raise(error: Exception) -> NoReturn:
  raise error
