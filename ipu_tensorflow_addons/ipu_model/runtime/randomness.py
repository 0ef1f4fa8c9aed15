"""Edits the random operations of a program, so that they follow the IPU's seed.

The numbers are TensorFlow's. Only when they repeat, and when they differ
between replicas, is as on an IPU.
"""

from __future__ import annotations

import functools
from typing import Iterator

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons.compat.tf_internals import NodeDef
from ipu_tensorflow_addons.ipu_model.runtime import (
  collectives,
  library,
  markers,
  system,
  tracing,
  variables,
)
from ipu_tensorflow_addons.ipu_model.runtime.variables import Role

_SAMPLERS = ("LogUniformCandidateSampler", "UniformCandidateSampler")


def is_random(node: NodeDef) -> bool:
  return "seed2" in node.attr


def is_seeded(node: NodeDef) -> bool:
  return is_random(node) and bool(node.attr["seed"].i or node.attr["seed2"].i)


def is_sampler(node: NodeDef) -> bool:
  return node.op in _SAMPLERS and is_seeded(node)


def next_stream() -> list[int]:
  """Returns the two seeds of a new stream, or none before `reset_ipu_seed`."""
  state = system.state
  if state.seed is None:
    return []
  state.streams += 1
  return [state.seed % 2**63, state.streams]


def seed(streams: Iterator[int], node: NodeDef, editor: library.Editor) -> None:
  """Gives a node a stream of its own, if its numbers are to repeat.

  Args:
    streams: Counts the random nodes of the program. TensorFlow would give the
      same seeds to those of different loops.
    node: One that follows `reset_ipu_seed`, or else its own seeds.
    editor: It is not used.
  """
  if not is_random(node):
    return
  if seeds := next_stream():
    node.attr["seed"].i, node.attr["seed2"].i = seeds
  elif is_seeded(node):
    node.attr["seed2"].i ^= next(streams) << 48
  elif markers.kind_of(node) is markers.Kind.SAME_SEED:
    node.attr["seed"].i = tf.compat.v1.get_seed(1)[0]
    node.attr["seed2"].i = next(streams)


def has_generators(program: tracing.ConcreteFunction) -> bool:
  return bool(_generators(program))


def _generators(program: tracing.ConcreteFunction) -> list[tf.Tensor]:
  return [
    handle
    for handle in map(tracing.origin, program.captured_inputs)
    if not tracing.is_symbolic(handle)
    and variables.role_of(handle) is Role.SEED
  ]


def seed_generators(program: tracing.ConcreteFunction) -> None:
  """Restarts Keras 3's generators in a program, once after `reset_ipu_seed`."""
  state = system.state
  for handle in _generators(program):
    is_due = getattr(handle, "_ipu_generation", None) != state.generation
    if is_due and (seeds := next_stream()):
      handle._ipu_generation = state.generation
      key = np.random.default_rng(seeds).integers(2**30)
      with tf.init_scope():
        variables.write(
          handle, tf.constant([key, 0], variables.dtype_of(handle))
        )


def give_own_stream(node: NodeDef, replica: int) -> None:
  """Gives a replica's copy of a seeded node numbers of its own."""
  is_shared = markers.kind_of(node) is markers.Kind.SAME_SEED
  if is_seeded(node) and not (is_shared or system.state.has_identical_replicas):
    node.attr["seed2"].i += replica << 32


def restart_samplers(node: NodeDef, editor: library.Editor) -> None:
  """Has a seeded candidate sampler give the same candidates every time."""
  if is_sampler(node):
    editor.replace(node, _restarting_sampler)


def _restarting_sampler(
  operation: library.Operation, true_classes: tf.Tensor
) -> list[tf.Tensor]:
  return tf.numpy_function(
    functools.partial(_sample, operation.node),
    [true_classes, collectives.replica_index()],
    [tf.int64, tf.float32, tf.float32],
  )


def _sample(
  node: NodeDef, true_classes: np.ndarray, replica: np.ndarray
) -> list[np.ndarray]:
  """Returns candidates, and the expected counts of the classes and of them."""
  count, limit = node.attr["num_sampled"].i, node.attr["range_max"].i
  is_unique, is_log = node.attr["unique"].b, node.op.startswith("Log")
  if is_unique and count > limit:
    raise ValueError(f"Cannot sample {count} unique classes out of {limit}.")
  seeds = [node.attr["seed"].i, node.attr["seed2"].i, int(replica)]
  generator = np.random.default_rng([value % 2**63 for value in seeds])

  draws: list[int] = []
  distinct: dict[int, None] = {}
  while len(distinct if is_unique else draws) < count:
    share = generator.random()
    draws.append(int((limit + 1) ** share - 1 if is_log else limit * share))
    distinct[draws[-1]] = None
  candidates = np.array(list(distinct if is_unique else draws), np.int64)

  def expected_count(classes: np.ndarray) -> np.ndarray:
    chance = np.full(classes.shape, 1 / limit)
    if is_log:
      chance = np.log1p(1 / (classes + 1)) / np.log1p(limit)
    if len(draws) == count:
      return (chance * count).astype(np.float32)
    return (1 - (1 - chance) ** len(draws)).astype(np.float32)

  return [candidates, expected_count(true_classes), expected_count(candidates)]
