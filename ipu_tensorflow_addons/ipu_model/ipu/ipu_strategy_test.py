"""Programs that run their own loops, with queues and replicas."""

import gc

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from conformance.fixtures import ipu
from ipu_tensorflow_addons.testing import arrays

tf1 = tf.compat.v1
Outfeed = ipu.ipu_outfeed_queue.IPUOutfeedQueue
DATA = arrays.normal(12, 2)


def dataset():
  return tf.data.Dataset.from_tensor_slices(DATA)


def descend(replicas, combine, group=1):
  """Descends on `sum((w - x)**2) / 2`, in NumPy."""
  w = np.zeros(2)
  for batches in DATA.reshape(-1, group, replicas, 2):
    w = w - 0.1 * combine(w - batches, axis=1).sum(0)
  return w


@pytest.mark.parametrize("replicas", [1, 4])
def test_a_compiled_loop_deals_batches_and_sums_gradients(replicas):
  strategy, outfeed = fixtures.strategy(replicas), Outfeed()
  with strategy.scope():
    w, optimizer = tf.Variable([0.0, 0.0]), tf.keras.optimizers.SGD(0.1)
    iterator = iter(dataset())

  def step(x):
    with tf.GradientTape() as tape:
      loss = tf.reduce_sum((w - x) ** 2) / 2
    optimizer.apply_gradients([(tape.gradient(loss, w), w)])
    outfeed.enqueue({"x": x})

  @tf.function(jit_compile=True)
  def train(iterator, steps):
    for _ in tf.range(steps):
      strategy.run(step, [next(iterator)])

  for steps in (1, 12 // replicas - 1):
    strategy.run(train, [iterator, tf.constant(steps)])
  np.testing.assert_allclose(w, descend(replicas, np.sum), atol=1e-6)
  assert optimizer.iterations.numpy() == 12 // replicas
  shape = (12, 2) if replicas == 1 else (3, 4, 2)
  np.testing.assert_array_equal(outfeed.dequeue()["x"], DATA.reshape(shape))
  assert outfeed.dequeue()["x"].shape == (0, *shape[1:])


def test_cross_replica_operations_and_their_gradients():
  strategy, outfeed = (
    fixtures.strategy(4),
    Outfeed(ipu.ipu_outfeed_queue.IPUOutfeedMode.LAST),
  )
  ops = ipu.cross_replica_ops

  @tf.function
  def program():
    index = tf.cast(ipu.replication_ops.replication_index(), tf.float32)
    with tf.GradientTape() as tape:
      tape.watch(index)
      pairs = ops.cross_replica_sum(index**2, replica_group_size=2)
      loss = pairs * (index + 1)
    reduced = strategy.run(
      lambda: tf.distribute.get_replica_context().all_reduce("SUM", index)
    )
    outfeed.enqueue(
      [
        pairs,
        tape.gradient(loss, index),
        ops.cross_replica_mean(index),
        reduced,
      ]
    )
    return pairs

  assert [strategy.run(program).numpy() for _ in range(2)] == [1, 1]
  assert [part.numpy().tolist() for part in outfeed.dequeue()] == [
    [1, 1, 13, 13],
    [1 + 0 * 3, 1 + 2 * 3, 13 + 4 * 7, 13 + 6 * 7],
    [1.5] * 4,
    [6] * 4,
  ]


def test_each_replica_has_its_own_variables_and_random_numbers():
  strategy, outfeed, total = fixtures.strategy(2), Outfeed(), tf.Variable(1)

  @tf.function
  def program():
    total.assign_add(10 ** (1 + ipu.replication_ops.replication_index()))
    if tf.random.uniform([]) < 2:
      outfeed.enqueue(
        (ipu.cross_replica_ops.cross_replica_sum(total), tf.random.uniform([]))
      )

  def seeded_run():
    total.assign(1)
    ipu.utils.reset_ipu_seed(3)
    strategy.run(program)
    ((sums, draws),) = outfeed
    return sums.numpy().tolist(), draws.numpy().tolist()

  sums, draws = seeded_run()
  assert (sums, total.numpy()) == ([112, 112], 11)
  assert draws[0] != draws[1]
  assert seeded_run() == (sums, draws)


def test_each_replica_has_its_own_dropout_and_seeded_runs_repeat():
  def masks():
    strategy, outfeed = fixtures.strategy(4), Outfeed()
    tf.random.set_seed(1)
    layer = tf.keras.layers.Dropout(0.5)
    nested = tf.function(lambda: layer(tf.ones([1, 64]), training=True))
    program = tf.function(lambda: outfeed.enqueue(nested()))
    for _ in range(2):
      strategy.run(program)
    return outfeed.dequeue().numpy().reshape(8, 64)

  first = masks()
  assert len(np.unique(first, axis=0)) == 8
  np.testing.assert_array_equal(masks(), first)


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_nested_compiled_function_reaches_the_queues(replicas):
  strategy, outfeed = fixtures.strategy(replicas), Outfeed()

  @tf.function(jit_compile=True)
  def relay(iterator):
    outfeed.enqueue(next(iterator))

  with strategy.scope():
    strategy.run(tf.function(lambda i: relay(i)), [iter(dataset())])
  np.testing.assert_array_equal(
    np.ravel(outfeed.dequeue()), DATA[:replicas].ravel()
  )


@pytest.mark.parametrize("aggregate", [False, True])
def test_an_optimizer_can_skip_the_sum(aggregate):
  strategy = fixtures.strategy(2)
  with strategy.scope():
    w, optimizer = tf.Variable(0.0), tf.keras.optimizers.SGD(1.0)

  @tf.function
  def step():
    optimizer.apply_gradients(
      [(tf.constant(1.0), w)], experimental_aggregate_gradients=aggregate
    )

  strategy.run(step)
  assert w.numpy() == (-2 if aggregate else -1)


@pytest.mark.parametrize(("replicas", "group"), [(1, 1), (2, 1), (2, 3)])
def test_a_tensorflow_1_program(replicas, group):
  fixtures.strategy(replicas)
  with tf.Graph().as_default(), tf1.Session() as session:
    infeed, outfeed = (
      ipu.ipu_infeed_queue.IPUInfeedQueue(dataset().map(lambda x: {"x": x})),
      Outfeed(),
    )
    optimizer = ipu.optimizers.CrossReplicaOptimizer(
      tf1.train.GradientDescentOptimizer(0.1)
    )
    if group > 1:
      optimizer = ipu.optimizers.GradientAccumulationOptimizerV2(
        optimizer, group
      )

    def body(count, x):
      w = tf1.get_variable("w", [2], initializer=tf1.zeros_initializer())
      return (
        count + 1,
        optimizer.minimize(tf.reduce_sum((w - x) ** 2) / 2),
        outfeed.enqueue(x),
      )

    with ipu.scopes.ipu_scope("/device:IPU:0"):
      start = tf1.placeholder(tf.int32, [])
      result = ipu.ipu_compiler.compile(
        lambda n: ipu.loops.repeat(12 // replicas, body, [n], infeed), [start]
      )
    dequeue = outfeed.dequeue()
    session.run([infeed.initializer, tf1.global_variables_initializer()])
    assert session.run(result, {start: 100}) == [100 + 12 // replicas]
    (w,) = session.run(tf1.trainable_variables())
    np.testing.assert_allclose(w, descend(replicas, np.mean, group), atol=1e-6)
    np.testing.assert_array_equal(session.run(dequeue).reshape(12, 2), DATA)
    assert infeed.dequeued and outfeed.enqueued


def test_loops_return_by_the_number_of_values():
  strategy = fixtures.strategy()
  infeed = ipu.ipu_infeed_queue.IPUInfeedQueue(
    dataset().map(lambda x: (x[0], x[1]))
  )

  @tf.function
  def program():
    ipu.loops.repeat(2, lambda a, b: None, infeed_queue=infeed)
    total = ipu.loops.repeat(3, lambda t, a, b: t + a * b, 0.0, infeed)
    return total, ipu.loops.while_loop(
      lambda i, _: i < 5, lambda i, n: (i + 2, n + 1), [0, 0]
    )

  total, pair = strategy.run(program)
  assert total.numpy() == pytest.approx(DATA[2:5].prod(1).sum())
  assert [value.numpy() for value in pair] == [6, 3]


def test_shards_reduce_the_replicas():
  @tf.function
  def count():
    with ipu.scopes.ipu_shard(2):
      return ipu.cross_replica_ops.cross_replica_sum(1)

  assert fixtures.strategy(8).run(count).numpy() == 2
  with pytest.raises(tf.errors.InternalError, match="a multiple of 4"):
    fixtures.strategy(2).run(count)


def twice():
  outfeed = Outfeed()
  outfeed.enqueue(1)
  outfeed.enqueue(1)


@pytest.mark.parametrize(
  ("program", "error", "words"),
  [
    (lambda: tf.ones([], tf.float64), TypeError, "Unsupported data type"),
    (twice, ValueError, "can only be enqueued once"),
    (lambda: Outfeed().dequeue(), ValueError, "has not been enqueued"),
    (
      lambda: ipu.loops.repeat(1, lambda: 1, [1]),
      TypeError,
      "cannot be called with",
    ),
    (
      lambda: ipu.loops.repeat(1, lambda x: 1.0, [1]),
      TypeError,
      "Mismatch between input",
    ),
    (
      lambda: ipu.cross_replica_ops.cross_replica_sum(1, 2),
      tf.errors.InvalidArgumentError,
      "must divide",
    ),
  ],
)
def test_refused_programs(program, error, words):
  with pytest.raises(error, match=words):
    fixtures.strategy().run(tf.function(program, autograph=False))


def test_other_refusals():
  strategy = fixtures.strategy()
  assert strategy.num_replicas_in_sync == 1
  with pytest.raises(ValueError, match="does not support eager execution"):
    strategy.run(lambda: 1)
  with pytest.raises(TypeError, match="Unsupported data type"):
    strategy.run(tf.function(tf.size), [np.ones(1)])
  with strategy.scope(), pytest.raises(
    RuntimeError, match="cannot be read eagerly"
  ):
    next(iter(dataset()))
  with pytest.raises(ValueError, match="not fully defined"):
    ipu.ipu_infeed_queue.IPUInfeedQueue(dataset().batch(5))
  with pytest.raises(Exception, match="not placed on an IPU device"):
    ipu.ipu_compiler.compile(lambda: tf.ones(1) + 1)
  with pytest.raises(RuntimeError, match="mode ALL"):
    iter(Outfeed(ipu.ipu_outfeed_queue.IPUOutfeedMode.LAST))
  assert Outfeed().dequeue() == []


@pytest.mark.skipif(not hasattr(tf.data.Dataset, "save"), reason="new in 2.10")
def test_a_dataset_with_a_partial_batch_is_saved_from_the_host(tmp_path):
  checkpoints = {"directory": str(tmp_path / "checkpoints"), "max_to_keep": 1}
  path = str(tmp_path / "data")
  with fixtures.strategy().scope():
    tf.data.Dataset.range(3).batch(2).save(path, checkpoint_args=checkpoints)
  # TensorFlow 2.10 cannot load what it saves with checkpoints.
  assert list((tmp_path / "data").rglob("*.snapshot"))


def test_a_function_takes_keywords_of_any_name():
  add = tf.function(lambda function, call: function + call)
  keywords = {"function": tf.constant(1), "call": tf.constant(2)}
  assert add(**keywords) == fixtures.strategy(1).run(add, (), keywords) == 3


def test_an_infeed_that_a_function_makes_lasts_as_long_as_it():
  data, strategy = dataset(), fixtures.strategy(1)

  @tf.function
  def add_six():
    infeed = ipu.ipu_infeed_queue.IPUInfeedQueue(data)
    return ipu.loops.repeat(6, lambda a, x: a + x, [tf.zeros(2)], infeed)

  for rows in (DATA[:6], DATA[6:]):
    np.testing.assert_allclose(strategy.run(add_six), rows.sum(0), atol=1e-5)
    gc.collect()


def test_a_function_around_a_program_follows_a_new_configuration(monkeypatch):
  monkeypatch.setenv("TF_POPLAR_FLAGS", "")
  strategy, x = fixtures.strategy(1), tf.constant(400, tf.float16)
  program = tf.function(
    lambda: (ipu.cross_replica_ops.cross_replica_sum(3.0), x * x)
  )
  function = tf.function(lambda: strategy.run(program))
  np.testing.assert_array_equal(function(), [3, 65504])
  fixtures.strategy(4)
  np.testing.assert_array_equal(function(), [12, 65504])
  fixtures.strategy(4, {"floating_point_behaviour.nanoo": True})
  np.testing.assert_array_equal(function(), [12, np.nan])


@pytest.mark.parametrize("uses_keras", [False, True])
def test_a_function_around_a_program_follows_a_new_seed(uses_keras):
  strategy, ones = fixtures.strategy(1), tf.ones(100)
  with strategy.scope():
    layer = tf.keras.layers.Dropout(0.5)
  program = tf.function(
    lambda: (
      layer(ones, training=True) if uses_keras else tf.nn.dropout(ones, 0.5)
    )
  )
  function = tf.function(lambda: strategy.run(program))

  def drawn(seed):
    ipu.utils.reset_ipu_seed(seed)
    return list(function().numpy())

  assert drawn(1) == drawn(1) != drawn(2)


def test_a_trace_of_a_program_outlives_changes_that_do_not_concern_it():
  strategy, program = fixtures.strategy(1), tf.function(lambda: tf.constant(3))
  concrete = tf.function(lambda: strategy.run(program)).get_concrete_function()
  fixtures.strategy(1, {"allow_recompute": True})
  ipu.utils.reset_ipu_seed(1)
  assert concrete() == 3


def test_an_eager_exchange_between_replicas_is_refused():
  fixtures.strategy(4)
  with tf.device("/device:IPU:0"):
    with pytest.raises(NotImplementedError, match="an eager operation"):
      ipu.cross_replica_ops.cross_replica_sum(3.0)
    assert (
      tf.function(lambda: ipu.cross_replica_ops.cross_replica_sum(3.0))() == 12
    )


def test_a_method_keeps_autograph_after_it_has_run_on_the_host():
  class Magnitude:
    @tf.function
    def of(self, x):
      if x < 0:
        x = -x
      return x

  magnitude, x = Magnitude(), tf.constant(-2)
  assert magnitude.of(x) == fixtures.strategy(1).run(magnitude.of, (x,)) == 2
