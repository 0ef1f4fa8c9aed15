"""`ipu.ipu_outfeed_queue`: streams of results to the host."""

from __future__ import annotations

import collections
import enum
import functools
import threading
import weakref
from typing import Iterator, Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.backends import graphs
from ipu_tensorflow_addons.ipu_model.runtime import (
  collectives,
  errors,
  feeds,
  markers,
  synthetic,
  system,
)


class IPUOutfeedMode(enum.Enum):
  """Whether an outfeed keeps every step's results, or only the last one's."""

  ALL = "all"
  LAST = "get_last"


class _Buffer:
  """Holds what each replica has enqueued, as the flat arrays of each step."""

  def __init__(self, keeps_all: bool) -> None:
    self._keeps_all = keeps_all
    self._steps: list[collections.deque[list[np.ndarray]]] = []
    self._lock = threading.Lock()

  def put(
    self, replica: np.ndarray, replicas: np.ndarray, *arrays: np.ndarray
  ) -> None:
    with self._lock:
      if len(self._steps) != replicas:
        limit = None if self._keeps_all else 1
        self._steps = [collections.deque(maxlen=limit) for _ in range(replicas)]
      self._steps[replica % replicas].append(
        [np.array(array) for array in arrays]
      )

  def clear(self) -> None:
    with self._lock:
      self._steps = []

  def take(self, specs: Sequence[tf.TensorSpec]) -> list[np.ndarray]:
    """Removes and stacks the steps that every replica has made."""
    with self._lock:
      replicas = len(self._steps) or system.state.replicas
      steps = min(map(len, self._steps), default=0)
      entries = [own.popleft() for _ in range(steps) for own in self._steps]
    if not steps and not self._keeps_all:
      raise errors.failed_precondition(
        "Trying to get the last value from an outfeed queue which has none. "
        "Run the program first."
      )
    leading_sizes = [steps, replicas] if replicas > 1 else [steps]
    results = []
    for index, spec in enumerate(specs):
      arrays = [entry[index] for entry in entries]
      stacked = np.array(arrays, spec.dtype.as_numpy_dtype)
      sizes = spec.shape.as_list() if spec.shape.rank else []
      shape = arrays[0].shape if arrays else [size or 0 for size in sizes]
      stacked = stacked.reshape(*leading_sizes, *shape)
      results.append(stacked if self._keeps_all else stacked[-1])
    return results


class IPUOutfeedQueue:
  """Holds what each replica enqueues at each step, until it is dequeued."""

  def __init__(
    self,
    outfeed_mode: IPUOutfeedMode | None = None,
    device_ordinal: int | None = None,
    buffer_depth: int = 3,
    optimise_latency: bool = False,
  ) -> None:
    mode = IPUOutfeedMode.ALL if outfeed_mode is None else outfeed_mode
    if not isinstance(mode, IPUOutfeedMode):
      raise ValueError(
        "Expected `outfeed_mode` value to be of `IPUOutfeedMode` type, but it "
        f"is {outfeed_mode!r}."
      )
    if buffer_depth < 1:
      raise ValueError(
        f"`buffer_depth` must be at least 1, but is {buffer_depth}."
      )
    self._outfeed_mode = mode
    self._buffer = _Buffer(keeps_all=mode == IPUOutfeedMode.ALL)
    self._enqueuing_graphs: weakref.WeakSet[tf.Graph] = weakref.WeakSet()
    self._specs: Nest = None

  @property
  def enqueued(self) -> bool:
    """Whether the current graph, or a function in it, enqueues here."""
    return tf.compat.v1.get_default_graph() in self._enqueuing_graphs

  @property
  def deleter(self) -> tf.Operation | None:
    """An operation that empties the queue."""
    return errors.run_on_host(self._buffer.clear)

  def enqueue(self, tensors: Nest) -> tf.Operation:
    """Returns an operation that sends `tensors` to the host."""
    if self.enqueued:
      raise ValueError(
        "An outfeed can only be enqueued once. Use another queue."
      )
    self._enqueuing_graphs.update(graphs.enclosing())
    tensors = tf.nest.map_structure(tf.convert_to_tensor, tensors)
    self._specs = tf.nest.map_structure(
      lambda tensor: tf.TensorSpec(tensor.shape, tensor.dtype), tensors
    )
    flat = tf.nest.flatten(tensors)
    if refusal := feeds.refusal(self._specs):
      flat[0] = markers.refused(flat[0], refusal)
    if synthetic.is_used_for("outfeed"):
      return tf.group(flat)
    replica = [collectives.replica_index(), collectives.replica_count()]
    return tf.numpy_function(self._buffer.put, [*replica, *flat], [])

  def dequeue(self, wait_for_completion: bool = False) -> Nest:
    """Removes the results of every whole step so far, and returns them.

    Returns:
      The nest that was enqueued, with tensors of `[steps, replicas, ...]`. The
      mode LAST has no axis of steps, and one replica has no axis of replicas.
    """
    if self._specs is None:
      if tf.executing_eagerly():
        return []
      raise ValueError(
        "Trying to dequeue an outfeed which has not been enqueued. Trace the "
        "program first."
      )
    specs = tf.nest.flatten(self._specs)
    values = errors.run_on_host(
      functools.partial(self._buffer.take, specs),
      dtypes=[spec.dtype for spec in specs],
    )
    return tf.nest.pack_sequence_as(self._specs, values)

  def __iter__(self) -> IPUOutfeedQueueIterator:
    return IPUOutfeedQueueIterator(self)


class IPUOutfeedQueueIterator:
  """Gives an outfeed's results a step at a time. It can go on after a stop."""

  def __init__(self, outfeed_queue: IPUOutfeedQueue) -> None:
    if not tf.executing_eagerly():
      raise RuntimeError(
        "An outfeed can only be iterated over in eager mode. Use `dequeue`."
      )
    if outfeed_queue._outfeed_mode != IPUOutfeedMode.ALL:
      raise RuntimeError(
        "Only an outfeed with the mode ALL can be iterated over. Use `dequeue`."
      )
    self._queue = outfeed_queue
    self._steps: Iterator[Nest] = iter(())

  def __iter__(self) -> IPUOutfeedQueueIterator:
    return self

  def __next__(self) -> Nest:
    step = next(self._steps, None)
    if step is None:
      self._steps = zip(*tf.nest.flatten(self._queue.dequeue()))
      step = next(self._steps)
    return tf.nest.pack_sequence_as(self._queue._specs, step)


class ScopedIPUOutfeedQueue(IPUOutfeedQueue):
  """An outfeed that is emptied when it is collected."""

  def __init__(
    self,
    outfeed_mode: IPUOutfeedMode | None = None,
    device_ordinal: int | None = None,
  ) -> None:
    if not tf.compat.v1.executing_eagerly_outside_functions():
      raise RuntimeError(
        "A ScopedIPUOutfeedQueue can only be created in eager mode. Use an "
        "IPUOutfeedQueue."
      )
    super().__init__(outfeed_mode, device_ordinal)
    weakref.finalize(self, self._buffer.clear)
