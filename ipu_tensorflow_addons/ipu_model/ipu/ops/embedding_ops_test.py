"""Host embeddings, whose tables descend their gradients by themselves."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from conformance.fixtures import ipu
from ipu_tensorflow_addons.testing import arrays

tf1, ops = tf.compat.v1, ipu.embedding_ops
TABLE = arrays.normal(4, 2)
IDS = np.array([[0, 1], [1, 9], [0, 0], [2, 1]], np.int32)


@pytest.mark.parametrize(
  ("spec", "replicas", "group", "is_resource"),
  [
    (ops.HostEmbeddingOptimizerSpec(0.1), 1, 1, False),
    (ops.HostEmbeddingOptimizerSpec(0.1), 2, 2, True),
    (ops.HostEmbeddingSGDGAOptimizerSpec(0.1, 2), 1, 2, True),
  ],
)
def test_training(spec, replicas, group, is_resource):
  """A group is the batches that look up the same values."""
  fixtures.strategy(replicas)
  with fixtures.session() as session:
    if is_resource:
      table = ops.create_host_embedding(
        "t", [4, 2], tf.float32, "TOKEN", spec, TABLE
      )
    else:
      variable = tf1.get_variable("t", initializer=TABLE, use_resource=False)
      table = ops.HostEmbedding("t", variable, optimizer_spec=spec)
    infeed = ipu.ipu_infeed_queue.IPUInfeedQueue(
      tf.data.Dataset.from_tensor_slices(IDS)
    )
    optimizer = ipu.optimizers.GradientAccumulationOptimizerV2(
      tf1.train.GradientDescentOptimizer(99.0), 2
    )

    def body(ids):
      return optimizer.minimize(tf.reduce_sum(table.lookup(ids) ** 2) / 2)

    program = fixtures.compiled(
      lambda: ipu.loops.repeat(4 // replicas, body, [], infeed)
    )
    session.run([infeed.initializer, tf1.global_variables_initializer()])
    with table.register(session):
      session.run(program)
      twice = pytest.raises(
        tf.errors.FailedPreconditionError, match="already exists"
      )
      with twice, table.register(session):
        pass
    found = session.run(table.get_embedding_tensor())
    assert session.run(tf1.trainable_variables("t/__dummy")) == [0]

  expected = TABLE.astype(float)
  for ids in IDS.clip(0, 3).reshape(-1, 2 * group):
    np.subtract.at(expected, ids, 0.1 * expected[ids])
  np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_lookup_needs_the_table_to_be_registered():
  strategy = fixtures.strategy()
  table = ops.create_host_embedding("t", [4, 2], tf.float32, initializer=TABLE)
  look_up = tf.function(lambda: table.lookup(IDS))
  with table.register():
    np.testing.assert_array_equal(strategy.run(look_up), TABLE[IDS.clip(0, 3)])
  with pytest.raises(tf.errors.FailedPreconditionError, match="not registered"):
    strategy.run(look_up)
  with pytest.raises(ValueError, match="Unknown partition strategy"):
    ops.HostEmbedding("t", tf.constant(TABLE), "ROWS")
