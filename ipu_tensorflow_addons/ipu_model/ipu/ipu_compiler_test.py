"""TensorFlow 1 programs: where they are placed, and when they are compiled."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from conformance.fixtures import compiled, ipu

tf1 = tf.compat.v1
IPU = "/device:IPU:0"
SGD = tf1.train.GradientDescentOptimizer
total = ipu.cross_replica_ops.cross_replica_sum


@pytest.fixture
def session():
  fixtures.strategy()
  with fixtures.session() as opened:
    yield opened


def run(session, fetches, feeds=None):
  session.run(tf1.global_variables_initializer())
  return session.run(fetches, feeds)


def test_the_replicas_are_counted_at_each_run(session):
  outfeed = ipu.ipu_outfeed_queue.IPUOutfeedQueue()
  result = compiled(lambda: (total(3.0), outfeed.enqueue(1.0)))
  doubled, dequeue = 2 * result[0], outfeed.dequeue()
  session.graph.finalize()
  for ipus, shape in [(4, (1, 4)), (1, (1,))]:
    fixtures.strategy(ipus)
    assert session.run([result, doubled]) == [[3 * ipus], 6 * ipus]
    assert session.run(dequeue).shape == shape
  assert session.make_callable(doubled)() == 6


@pytest.mark.parametrize("scope", [tf.device, ipu.scopes.ipu_scope])
def test_the_scope_may_be_inside(session, scope):
  def double(x):
    with scope(IPU):
      return 2 * x

  assert session.run(ipu.ipu_compiler.compile(double, [4.0])) == [8]
  assert session.run(ipu.ipu_compiler.compile(tf.no_op)) is None
  with scope(IPU):
    assert tf.constant(1).device == IPU


def test_placed_operations_run_on_the_ipu_with_no_compile(session):
  fixtures.strategy(4)
  x = tf1.placeholder(tf.float32, [])
  with tf.device(f"/job:worker/task:0{IPU}"):
    w = tf1.get_variable("w", initializer=2.0, use_resource=True)
    index = tf.cast(ipu.replication_ops.replication_index(), tf.float32)
    first = total(index * x * w)
  on_host = first + 1
  with tf.device(IPU):
    second = total(on_host)
    looped = ipu.loops.repeat(2, total, [x])
  assert run(session, [first, second, looped], {x: 10}) == [120, 484, 160]


def test_programs_and_host_loops_can_follow_a_program(session):
  fixtures.strategy(2)
  (first,) = compiled(total, 1.0)
  (second,) = compiled(total, first)
  tf1.disable_control_flow_v2()
  try:
    third = tf.while_loop(lambda x: x < 10, lambda x: x + second, [0.0])
  finally:
    tf1.enable_control_flow_v2()
  assert np.ravel(session.run(third)) == 12
  assert session.run(second, {first: 5}) == 10


def test_variables_are_in_the_collections_at_once(session):
  def body():
    w = tf1.get_variable("w", initializer=tf.constant(3.0) + 1)
    return SGD(0.5).minimize(2 * w)

  run(session, compiled(lambda: ipu.loops.repeat(3, body)))
  assert session.run(tf1.trainable_variables()) == [1]


def test_a_variable_is_read_before_its_update_and_only_results_run(session):
  w = tf1.get_variable("w", initializer=3.0, use_resource=True)

  def step():
    w.assign_add(100.0)
    return w, SGD(0.5).minimize(2 * w)

  assert run(session, compiled(step)) == [3]
  assert session.run(w) == 2
  assert session.run(compiled(lambda: w.assign_add(5.0))) == [7]


def test_a_replicas_variable_lasts_until_the_host_writes(session):
  fixtures.strategy(2)
  count = tf1.get_variable("count", initializer=0, use_resource=True)
  index = ipu.replication_ops.replication_index
  result = compiled(lambda: total(count.assign_add(index())))
  assert [run(session, result), session.run(result)] == [[1], [2]]
  assert run(session, result) == [1]


def test_a_strategy_runs_in_a_session(session):
  strategy = ipu.ipu_strategy.IPUStrategy()
  result = strategy.run(total, [2.0])
  fixtures.strategy(2)
  assert session.run(result) == 4


def test_seeds_apply_to_a_graph_that_is_built(session):
  result = compiled(lambda: tf.random.uniform([4]))

  def draws(seed):
    ipu.utils.reset_ipu_seed(seed)
    return np.ravel([session.run(result) for _ in range(2)]).tolist()

  first = draws(1)
  assert len(set(first)) == 8 and draws(1) == first != draws(2)


def infeed_of(value):
  dataset = tf.data.Dataset.from_tensors(value).repeat()
  return ipu.ipu_infeed_queue.IPUInfeedQueue(dataset)


def test_a_lone_dictionary_becomes_keywords(session):
  infeed = infeed_of(({"u": 2, "v": 5},))
  result = compiled(
    lambda: ipu.loops.repeat(2, lambda t, v, u: t + v - u, 0, infeed)
  )
  session.run(infeed.initializer)
  assert session.run(result) == [6]
  fixtures.strategy(2)
  with pytest.raises(tf.errors.FailedPreconditionError, match="different repl"):
    session.run(result)


def test_the_refusals_of_feeds(session):
  errors, modes = tf.errors, ipu.ipu_outfeed_queue.IPUOutfeedMode
  last = ipu.ipu_outfeed_queue.IPUOutfeedQueue(modes.LAST)
  empty = compiled(lambda: last.enqueue(tf.zeros([3, 0])))
  for fetch, error, words in [
    (
      infeed_of(np.int64(1)).initializer,
      errors.FailedPreconditionError,
      "Unsupported datatype",
    ),
    (
      infeed_of(tf.zeros([3, 0])).initializer,
      errors.InvalidArgumentError,
      "of size 0",
    ),
    (infeed_of(1).deleter, errors.NotFoundError, "Infeed with id="),
    (empty, errors.InvalidArgumentError, "dimension of size 0"),
    (last.dequeue(), errors.FailedPreconditionError, "Trying to get the last"),
  ]:
    with pytest.raises(error, match=words):
      session.run(fetch)
  infeed = infeed_of(1)
  session.run(infeed.initializer)
  session.run(infeed.deleter)
  with pytest.raises(ValueError, match="can only be accessed once"):
    _ = infeed.initializer
  assert last.enqueued
  with tf.Graph().as_default():
    assert not last.enqueued


def test_scopes_set_attributes_and_gradients_inherit_shards(session):
  x, get = tf.constant(2.0), ipu.sharding.get_sharding
  with tf.GradientTape() as tape:
    tape.watch(x)
    with ipu.scopes.ipu_shard(1), ipu.scopes.ipu_jit_scope(7):
      y = tf.sin(x)
  with ipu.scopes.ipu_shard([0, 2]):
    gradients = [tf.gradients(y, x)[0], tape.gradient(y, x)]
    assert get(tf.no_op()) == [0, 2]
  assert [get(t.op) for t in (x, y, *gradients)] == [None, [1], [1], [1]]
  assert y.op.get_attr("_XlaScope") == b"jit_scope_ipu_7"
  assert ipu.sharding.dependencies([y]) == {x.op, y.op}
  with tf1.colocate_with(y):
    beside = tf.no_op()
  ipu.sharding.propagate_sharding(session.graph)
  assert get(beside) == [1]


def test_frontend_attributes_merge(session):
  def text():
    op = tf.no_op()
    return ipu.sharding.has_attr(op, key) and op.get_attr(key)

  key, scope = "_XlaFrontendAttributes", ipu.scopes.frontend_attribute
  with scope("a", "outer"):
    with scope("a", "inner"), scope("b", "other", restore_to="after"):
      assert b"inner" in text() and b"other" in text()
    assert b"outer" in text()
  assert b"after" in text() and b"outer" not in text()


def test_datasets_are_buffered_and_timed(session):
  dataset = ipu.data.ops.dataset_ops.BufferDataset(tf.data.Dataset.range(7), 3)
  assert session.run(dataset.reduce(0, lambda count, _: count + 1)) == 6
  benchmark = ipu.dataset_benchmark.dataset_benchmark
  (text,) = session.run(benchmark(dataset, 2, 3, print_stats=False))
  assert text.count(b'"total_bytes_processed": 24') == 2
  with pytest.raises(tf.errors.OutOfRangeError):
    session.run(benchmark(dataset, 2, 4))


def test_every_replica_starts_from_one_initial_value(session):
  def spread():
    w = tf1.get_variable("w", [8], tf.float16, tf1.random_normal_initializer())
    return total(w) - 2 * w

  result = compiled(spread)
  fixtures.strategy(2)
  assert not np.any(run(session, result))


def test_scopes_keep_the_count_of_default_names(session):
  for _ in range(2):
    compiled(
      ipu.normalization_ops.layer_norm, tf1.placeholder(tf.float32, [None, 2])
    )
  assert tf1.global_variables()[-1].op.name == "LayerNorm_1/gamma"


def test_a_placed_loop_of_tensorflow_1s_is_compiled(session):
  fixtures.strategy(2)
  tf1.disable_control_flow_v2()
  try:
    with tf.device(IPU):
      result = tf.while_loop(lambda x: x < 5, total, [1.0])
  finally:
    tf1.enable_control_flow_v2()
  assert np.ravel(session.run(result)) == 8


def test_loops_draw_their_own_numbers_from_a_graphs_seed(session):
  tf1.set_random_seed(1)

  def draw():
    return ipu.loops.repeat(1, lambda _: tf.random.uniform([]), 0.0)

  assert len(set(session.run(compiled(lambda: [draw(), draw()])))) == 2


def test_fused_batch_normalization_may_be_traced_before_it_is_configured(
  session,
):
  def normalize():
    x = tf.cast(ipu.replication_ops.replication_index(), tf.float32)
    images = x + tf.zeros([2, 1, 1, 1])
    return tf1.nn.fused_batch_norm(images, [1.0], [0.0])[1:]

  result = compiled(normalize)
  group = "norms.experimental.distributed_batch_norm_replica_group_size"
  fixtures.strategy(2, {group: 2})
  np.testing.assert_allclose(
    session.run(result), [[0.5], [np.var([0, 0, 1, 1], ddof=1)]]
  )


def test_queues_and_xlas_own_compile_may_be_in_the_scope(session):
  fixtures.strategy(2)
  with ipu.scopes.ipu_scope(IPU):
    outfeed = ipu.ipu_outfeed_queue.IPUOutfeedQueue()
    program = tf.xla.experimental.compile(
      lambda x: outfeed.enqueue(total(x)), [tf.constant(2, tf.float16)]
    )
    dequeue = outfeed.dequeue()
  session.run(program)
  assert session.run(dequeue).tolist() == [[4, 4]]
