"""`ipu.ipu_outfeed_queue`: streams of results to the host."""

from __future__ import annotations

import collections
import enum
import threading
import weakref
from typing import Any, Iterator

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons.ipu_model.runtime import system


class IPUOutfeedMode(enum.Enum):
  ALL = "all"
  LAST = "get_last"


class IPUOutfeedQueue:
  """Holds what each replica enqueues at each step, until it is dequeued."""

  def __init__(
    self,
    outfeed_mode: IPUOutfeedMode | None = None,
    device_ordinal: int | None = None,
    buffer_depth: int = 3,
    optimise_latency: bool = False,
  ) -> None:
    self._mode = IPUOutfeedMode.ALL if outfeed_mode is None else outfeed_mode
    if not isinstance(self._mode, IPUOutfeedMode):
      raise ValueError(
        "Expected `outfeed_mode` to be an IPUOutfeedMode, but it is "
        f"{outfeed_mode!r}."
      )
    if buffer_depth < 1:
      raise ValueError(
        f"`buffer_depth` must be at least 1, but is {buffer_depth}."
      )
    self._graphs: weakref.WeakSet[tf.Graph] = weakref.WeakSet()
    self._specs: Any = None
    self._entries: collections.deque[list[np.ndarray]] = collections.deque()
    self._replicas: int | None = None
    self._lock = threading.Lock()

  @property
  def enqueued(self) -> bool:
    return self._specs is not None

  @property
  def deleter(self) -> tf.Operation | None:
    return tf.numpy_function(self._entries.clear, [], [])

  def enqueue(self, tensors: Any) -> tf.Operation:
    graph = tf.compat.v1.get_default_graph()
    if graph in self._graphs:
      raise ValueError(
        "An outfeed can only be enqueued once. Use another queue."
      )
    self._graphs.add(graph)
    tensors = tf.nest.map_structure(tf.convert_to_tensor, tensors)
    self._specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, tensors)
    copies = system.tracing.identical_replicas or 1

    def put(*arrays: np.ndarray) -> None:
      with self._lock:
        self._replicas = system.state.replicas
        self._entries.extend([[np.array(array) for array in arrays]] * copies)
        if (
          self._mode == IPUOutfeedMode.LAST
          and len(self._entries) % self._replicas == 0
        ):
          while len(self._entries) > self._replicas:
            self._entries.popleft()

    return tf.numpy_function(put, tf.nest.flatten(tensors), [])

  def _take(self) -> list[np.ndarray]:
    """Removes every whole step, and stacks the steps of each tensor."""
    with self._lock:
      replicas = self._replicas or system.state.replicas
      steps = len(self._entries) // replicas
      entries = [self._entries.popleft() for _ in range(steps * replicas)]
    results = []
    for index, spec in enumerate(tf.nest.flatten(self._specs)):
      values = np.array(
        [entry[index] for entry in entries], spec.dtype.as_numpy_dtype
      )
      shape = (
        values.shape[1:] if entries else [size or 0 for size in spec.shape]
      )
      values = values.reshape(
        steps, *([replicas] if replicas > 1 else []), *shape
      )
      results.append(
        values[-1] if self._mode == IPUOutfeedMode.LAST and steps else values
      )
    return results

  def dequeue(self, wait_for_completion: bool = False) -> Any:
    if not self.enqueued:
      if tf.executing_eagerly():
        return []
      raise ValueError(
        "This outfeed has not been enqueued. Trace the program first."
      )
    dtypes = [spec.dtype for spec in tf.nest.flatten(self._specs)]
    values = tf.numpy_function(self._take, [], dtypes)
    return tf.nest.pack_sequence_as(self._specs, tf.nest.flatten(values))

  def __iter__(self) -> Iterator[Any]:
    if not tf.executing_eagerly() or self._mode == IPUOutfeedMode.LAST:
      raise RuntimeError(
        "Only an outfeed with the mode ALL can be iterated, and only eagerly. "
        "Use `dequeue`."
      )
    return self._steps()

  def _steps(self) -> Iterator[Any]:
    while self.enqueued:
      steps = list(zip(*self._take()))
      if not steps:
        return
      for arrays in steps:
        yield tf.nest.pack_sequence_as(
          self._specs, list(map(tf.constant, arrays))
        )
