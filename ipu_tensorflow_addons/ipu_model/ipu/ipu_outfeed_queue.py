"""`ipu.ipu_outfeed_queue`: streams of results to the host."""

from __future__ import annotations

import collections
import enum
import functools
import threading
import weakref
from typing import Iterator

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.ipu_model.runtime import system


class IPUOutfeedMode(enum.Enum):
  """Whether an outfeed keeps every step's results, or only the last one's."""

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
    self._enqueuing_graphs: weakref.WeakSet[tf.Graph] = weakref.WeakSet()
    self._specs: Nest = None
    # An entry is the flat arrays of one replica at one step.
    self._entries: collections.deque[list[np.ndarray]] = collections.deque()
    self._replicas: int | None = None
    self._lock = threading.Lock()

  @property
  def enqueued(self) -> bool:
    """Whether a program that enqueues here has been traced."""
    return self._specs is not None

  @property
  def deleter(self) -> tf.Operation | None:
    """An operation that empties the queue."""
    return tf.numpy_function(self._entries.clear, [], [])

  def enqueue(self, tensors: Nest) -> tf.Operation:
    """Returns an operation that sends `tensors` to the host."""
    graph = tf.compat.v1.get_default_graph()
    if graph in self._enqueuing_graphs:
      raise ValueError(
        "An outfeed can only be enqueued once. Use another queue."
      )
    self._enqueuing_graphs.add(graph)
    tensors = tf.nest.map_structure(tf.convert_to_tensor, tensors)
    self._specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, tensors)
    # Replicas that are traced as one must still leave an entry each.
    copies = system.tracing.identical_replicas or 1
    put = functools.partial(self._put, copies)
    return tf.numpy_function(put, tf.nest.flatten(tensors), [])

  def dequeue(self, wait_for_completion: bool = False) -> Nest:
    """Removes the results of every whole step so far, and returns them.

    Returns:
      The nest that was enqueued, with tensors of `[steps, replicas, ...]`. The
      mode LAST has no axis of steps, and one replica has no axis of replicas.
    """
    if not self.enqueued:
      if tf.executing_eagerly():
        return []
      raise ValueError(
        "This outfeed has not been enqueued. Trace the program first."
      )
    dtypes = [spec.dtype for spec in tf.nest.flatten(self._specs)]
    values = tf.numpy_function(self._take_steps, [], dtypes)
    return tf.nest.pack_sequence_as(self._specs, tf.nest.flatten(values))

  def __iter__(self) -> Iterator[Nest]:
    """Dequeues one step at a time, until there are no more."""
    if not tf.executing_eagerly() or self._mode == IPUOutfeedMode.LAST:
      raise RuntimeError(
        "Only an outfeed with the mode ALL can be iterated, and only eagerly. "
        "Use `dequeue`."
      )
    return self._each_step()

  def _each_step(self) -> Iterator[Nest]:
    while self.enqueued:
      steps = list(zip(*self._take_steps()))
      if not steps:
        return
      for arrays in steps:
        tensors = [tf.constant(array) for array in arrays]
        yield tf.nest.pack_sequence_as(self._specs, tensors)

  def _put(self, copies: int, *arrays: np.ndarray) -> None:
    """Stores an entry. In the mode LAST, a whole step replaces earlier ones."""
    entry = [np.array(array) for array in arrays]
    with self._lock:
      self._replicas = system.state.replicas
      self._entries.extend([entry] * copies)
      is_step_whole = len(self._entries) % self._replicas == 0
      if self._mode == IPUOutfeedMode.LAST and is_step_whole:
        while len(self._entries) > self._replicas:
          self._entries.popleft()

  def _take_steps(self) -> list[np.ndarray]:
    """Removes every whole step, and stacks the steps of each tensor."""
    with self._lock:
      replicas = self._replicas or system.state.replicas
      steps = len(self._entries) // replicas
      entries = [self._entries.popleft() for _ in range(steps * replicas)]
    leading_sizes = [steps, replicas] if replicas > 1 else [steps]
    results = []
    for index, spec in enumerate(tf.nest.flatten(self._specs)):
      arrays = [entry[index] for entry in entries]
      stacked = np.array(arrays, spec.dtype.as_numpy_dtype)
      sizes = arrays[0].shape if arrays else [size or 0 for size in spec.shape]
      stacked = stacked.reshape(*leading_sizes, *sizes)
      if self._mode == IPUOutfeedMode.LAST and steps:
        stacked = stacked[-1]
      results.append(stacked)
    return results
