"""Collectives across replicas, and within one."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from conformance.fixtures import ipu, on_each_replica
from ipu_tensorflow_addons.testing import arrays

X = arrays.normal(4, 4)
within = ipu.within_replica_ops


def own(rows):
  return tf.gather(rows, ipu.replication_ops.replication_index())


def test_all_to_all_transposes_and_so_does_its_gradient():
  def exchange():
    x = own(X)
    y = ipu.all_to_all_op.all_to_all(x, 0, 0, 4)
    return y, tf.gradients(y, x, own(X**2))[0]

  values, gradients = on_each_replica(4, exchange)
  np.testing.assert_array_equal(values, X.T)
  np.testing.assert_array_equal(gradients, X.T**2)


def test_all_gather_works_in_groups_and_on_nests():
  rows, ids = on_each_replica(
    4,
    lambda: ipu.all_to_all_op.all_gather(
      {"a": own(X), "b": own(tf.range(4))}, 2
    ),
  )
  np.testing.assert_array_equal(rows, X.reshape(2, 2, 4).repeat(2, 0))
  assert ids.tolist() == [[0, 1], [0, 1], [2, 3], [2, 3]]


def test_reduce_scatter_pads_its_blocks():
  reductions = {"ADD": np.sum, "MEAN": np.mean, "MUL": np.prod, "MAX": np.max}
  results = on_each_replica(
    4,
    lambda: {
      name: ipu.reduce_scatter_op.reduce_scatter(
        own(X[:, :3]), 2, f"COLLECTIVE_OP_{name}"
      )
      for name in reductions
    },
  )
  for name, reduce in reductions.items():
    reduced = reduce(X[:, :3].reshape(2, 2, 3), axis=1)
    np.testing.assert_allclose(
      results[name], np.pad(reduced, [(0, 0), (0, 1)]).reshape(4, 2), rtol=1e-6
    )


def sharded(*values, order=None):
  shards = []
  for shard, value in zip(order or range(len(values)), values):
    with ipu.scopes.ipu_shard(shard):
      shards.append(tf.identity(tf.constant(value, tf.float32)))
  return shards


def test_collectives_within_a_replica():
  def exchange():
    shards = sharded([1, 2, 3], [10])
    results = [
      within.all_reduce(shards, "COLLECTIVE_OP_ADD"),
      within.reduce_scatter(shards, "COLLECTIVE_OP_ADD"),
      within.all_gather(shards),
    ]
    gradients = [tf.gradients([y[0], 2 * y[1]], shards) for y in results]
    matrices = within.all_gather(sharded([[1], [2]], [[3], [4]]), axis=1)
    return results, gradients, matrices[0]

  found = fixtures.strategy(2).run(tf.function(exchange, autograph=False))
  results, gradients, matrix = tf.nest.map_structure(
    lambda y: y.numpy().tolist(), found
  )
  assert results == [[[11, 2, 3]] * 2, [[11, 2], [3, 0]], [[1, 2, 3, 10]] * 2]
  assert gradients == [[[3, 3, 3], [3]], [[1, 1, 2], [1]], [[3, 3, 3], [3]]]
  assert matrix == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
  ("shards", "error", "words"),
  [
    (lambda: sharded(1) * 2, ValueError, "duplicate entries"),
    (lambda: sharded(1, [1]), ValueError, "same rank"),
    (lambda: sharded([[1]], [[1, 2]]), ValueError, "same sizes"),
    (
      lambda: sharded(1, 2, order=[1, 0]),
      tf.errors.FailedPreconditionError,
      "incrementing shard order",
    ),
    (
      lambda: sharded(1, 2, 3),
      tf.errors.FailedPreconditionError,
      "an operand for each ipu",
    ),
  ],
)
def test_refusals(shards, error, words):
  program = tf.function(lambda: within.all_gather(shards()), autograph=False)
  with pytest.raises(error, match=words):
    fixtures.strategy(4).run(program)
