"""Edits the random operations of a program, so that they follow the IPU's seed.

The numbers are TensorFlow's. Only when they repeat, and when they differ
between replicas, is as on an IPU.
"""

from __future__ import annotations

import functools

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons.compat.tf_internals import NodeDef
from ipu_tensorflow_addons.ipu_model.runtime import (
  collectives,
  library,
  markers,
  system,
)

_SAMPLERS = ("LogUniformCandidateSampler", "UniformCandidateSampler")


def is_random(node: NodeDef) -> bool:
  return "seed2" in node.attr


def is_seeded(node: NodeDef) -> bool:
  return is_random(node) and bool(node.attr["seed"].i or node.attr["seed2"].i)


def seed(node: NodeDef, editor: library.Editor) -> None:
  """Gives a node a stream of its own, from the seed of `reset_ipu_seed`."""
  state = system.state
  is_shared = markers.kind_of(node) is markers.Kind.SAME_SEED
  if is_random(node) and (state.seed is not None or is_shared):
    state.streams += 1
    node.attr["seed2"].i = state.streams
    if state.seed is None:
      node.attr["seed"].i = tf.compat.v1.get_seed(1)[0]
    else:
      node.attr["seed"].i = state.seed % 2**63


def give_own_stream(node: NodeDef, replica: int) -> None:
  """Gives a replica's copy of a seeded node numbers of its own."""
  is_shared = markers.kind_of(node) is markers.Kind.SAME_SEED
  if is_seeded(node) and not (is_shared or system.state.has_identical_replicas):
    node.attr["seed2"].i += replica << 32


def restart_samplers(node: NodeDef, editor: library.Editor) -> None:
  """Has a seeded candidate sampler give the same candidates every time."""
  if node.op in _SAMPLERS and is_seeded(node):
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
