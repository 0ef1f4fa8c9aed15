"""What is each replica's own: variables, branches, seeds and statistics."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from conformance.fixtures import ipu, on_each_replica
from ipu_tensorflow_addons.testing import arrays, marks

keras = tf.keras
index = ipu.replication_ops.replication_index
total = ipu.cross_replica_ops.cross_replica_sum
GROUP = "norms.experimental.distributed_batch_norm_replica_group_size"


def test_a_variable_lasts_until_something_else_writes_it():
  strategy, count = fixtures.strategy(2), tf.Variable(0)
  step = tf.function(lambda: total(count.assign_add(index())))
  sums = [strategy.run(step) for _ in range(2)]
  count.assign(0)  # The first replica's was 0 already.
  sums.append(strategy.run(step))
  tf.function(lambda: count.assign(10))()
  sums.append(strategy.run(step))
  assert np.ravel(sums).tolist() == [1, 2, 1, 21]


def test_replicas_take_their_own_branches_and_loops():
  strategy, outfeed = (
    fixtures.strategy(2),
    ipu.ipu_outfeed_queue.IPUOutfeedQueue(),
  )

  @tf.function
  def program():
    steps = ipu.loops.while_loop(lambda i: i < 3 + index(), lambda i: i + 1, 0)
    if index() == 0:
      outfeed.enqueue(steps)
    else:
      outfeed.enqueue(-steps)

  strategy.run(program)
  assert outfeed.dequeue().numpy().tolist() == [[3, -4]]


@pytest.mark.parametrize(
  "program",
  [
    lambda: tf.cond(index() > 0, lambda: total(1), lambda: 0),
    lambda: ipu.loops.repeat(index() + 1, total, [1]),
  ],
)
def test_they_cannot_part_where_they_exchange_values(program):
  with pytest.raises(
    tf.errors.FailedPreconditionError, match="chosen differently"
  ):
    on_each_replica(2, program)


def test_an_iterator_that_a_program_makes_is_dealt_out_too():
  dataset = tf.data.Dataset.from_tensor_slices([5, 6])
  assert on_each_replica(2, lambda: next(iter(dataset))).tolist() == [5, 6]


@pytest.mark.parametrize("are_identical", [False, True])
def test_seeded_replicas_differ_unless_they_are_to_be_identical(are_identical):
  fixtures.strategy(2)
  ipu.utils.reset_ipu_seed(1, experimental_identical_replicas=are_identical)
  layer = keras.layers.Dropout(0.5)
  for first, second in on_each_replica(
    2, lambda: (tf.random.normal([64]), layer(tf.ones([64]), training=True))
  ):
    assert (first == second).all() == are_identical


def test_a_seeded_sampler_restarts_and_differs_by_replica():
  def sample():
    labels = tf.zeros([1, 1], tf.int64)
    ids, count, _ = tf.random.uniform_candidate_sampler(
      labels, 1, 8, False, 100, 7
    )
    return tf.cast(ids, tf.int32), count

  (first, counts), (again, _) = (on_each_replica(2, sample) for _ in "ab")
  assert (first == again).all() and (first[0] != first[1]).any()
  np.testing.assert_allclose(counts, 0.08)


@pytest.mark.parametrize("shape", [(3, 2), (3, 2, 1, 2)])
def test_distributed_batch_normalization_is_that_of_a_groups_batch(shape):
  x, upstream = arrays.normal(4, *shape), arrays.normal(4, *shape, seed=1)
  layer = keras.layers.BatchNormalization(momentum=0.5)
  layer.build(shape)

  def normalize():
    own = tf.gather(x, index())
    y = layer(own, training=True)
    (gradient,) = tf.gradients(y, own, tf.gather(upstream, index()))
    return y, gradient, tf.identity(layer.moving_mean)

  y, gradient, moving_mean = on_each_replica(4, normalize, {GROUP: 2})
  groups, dy = (t.reshape(2, -1, 2).astype(float) for t in (x, upstream))
  mean = groups.mean(1, keepdims=True)
  deviation = np.sqrt(groups.var(1, keepdims=True) + layer.epsilon)
  normal = (groups - mean) / deviation
  dx = (
    dy
    - dy.mean(1, keepdims=True)
    - normal * (dy * normal).mean(1, keepdims=True)
  ) / deviation
  np.testing.assert_allclose(y, normal.reshape(x.shape), atol=1e-5)
  np.testing.assert_allclose(gradient, dx.reshape(x.shape), atol=1e-4)
  np.testing.assert_allclose(
    moving_mean, mean[:, 0].repeat(2, 0) / 2, atol=1e-6
  )


def test_one_step_of_batch_normalization_is_one_update():
  with fixtures.strategy(4).scope():
    layer = keras.layers.BatchNormalization(momentum=0.9)
    model = keras.Sequential([layer])
    model.compile("sgd", "mse")
  model.fit(np.ones((8, 1)), np.ones((8, 1)), batch_size=2, verbose=0)
  assert layer.moving_mean.numpy() == pytest.approx([0.1])


@marks.exhaustive
def test_each_replica_has_the_state_of_its_own_gru():
  def build():
    inputs = keras.Input(batch_shape=(1, 3, 2))
    return keras.Model(inputs, keras.layers.GRU(2, stateful=True)(inputs))

  with fixtures.strategy(2).scope():
    model = build()
  x, stock = arrays.normal(4, 3, 2), build()
  stock.set_weights(model.get_weights())
  found = np.concatenate(
    [model.predict(half, batch_size=1) for half in (x[:2], x[2:])]
  )
  for replica in range(2):
    stock.layers[1].reset_states()
    expected = [stock(batch[None])[0] for batch in x[replica::2]]
    np.testing.assert_allclose(found[replica::2], expected, atol=1e-5)


def test_synthetic_infeeds_leave_the_dataset_unread(monkeypatch):
  flags = "--synthetic_data_categories=infeed --synthetic_data_initializer=7"
  monkeypatch.setenv("TF_POPLAR_FLAGS", flags)
  uses = list(
    map(ipu.utils.use_synthetic_data_for, ipu.utils.SyntheticDataCategory)
  )
  assert uses == [False, True, False, False, False]
  infeed = ipu.ipu_infeed_queue.IPUInfeedQueue(tf.data.Dataset.from_tensors(1))
  assert (
    on_each_replica(
      1, lambda: ipu.loops.repeat(3, lambda a, b: a + b, 0, infeed)
    )
    == 21
  )


def test_a_function_that_is_placed_on_an_ipu_is_a_program():
  strategy = fixtures.strategy(2)
  with tf.device("/device:IPU:0"):
    assert tf.function(lambda: total(1))() == 2
  with strategy.scope():
    assert tf.function(lambda: total(1), jit_compile=True)() == 2
    assert (
      tf.Variable(1).device == "/job:localhost/replica:0/task:0/device:IPU:0"
    )
  concrete = tf.function(lambda x: x + 1).get_concrete_function(tf.constant(1))
  assert strategy.run(concrete, [tf.constant(2)]) == 3
  dataset = strategy.distribute_datasets_from_function(
    lambda _: tf.data.Dataset.range(6)
  )
  assert len(dataset) == 6


def test_a_seed_restarts_a_layers_dropout():
  layer = keras.layers.Dropout(0.5)

  def mask(seed):
    fixtures.strategy()
    ipu.utils.reset_ipu_seed(seed)
    return on_each_replica(
      1, lambda: layer(tf.ones(64), training=True)
    ).tolist()

  assert mask(1) == mask(1) != mask(2)
