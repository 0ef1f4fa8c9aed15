"""Pipelines of functions, on the elements 1, 2, 3, ..."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from conformance.fixtures import ipu
from ipu_tensorflow_addons.ipu_model.runtime import schedules
from ipu_tensorflow_addons.testing import arrays, marks

tf1, ops = tf.compat.v1, ipu.pipelining_ops
Output, Schedule = ops.OptimizerFunctionOutput, ops.PipelineSchedule
SGD = tf1.train.GradientDescentOptimizer
Outfeed = ipu.ipu_outfeed_queue.IPUOutfeedQueue
ELEMENTS = np.arange(1, 17, dtype=np.float32)


def run(stages, count=4, ipus=2, data=ELEMENTS, feed=None, **options):
  """Returns what the outfeed has, and the values of the variables."""
  fixtures.strategy(ipus)
  with fixtures.session() as session:
    dataset = tf.data.Dataset.from_tensor_slices(data)
    infeed, outfeed = ipu.ipu_infeed_queue.IPUInfeedQueue(dataset), Outfeed()
    options = {"infeed_queue": infeed, "outfeed_queue": outfeed, **options}
    rate = tf1.placeholder(tf.float32, [])
    if feed is not None:
      options["inputs"] = rate
    if callable(count):
      count = count()
    program = fixtures.compiled(lambda: ops.pipeline(stages, count, **options))
    session.run([infeed.initializer, tf1.global_variables_initializer()])
    session.run(program, {rate: feed or 0})
    entries = session.run(outfeed.dequeue()) if outfeed.enqueued else None
    return entries, session.run(tf1.global_variables())


def weight(value=1.0, name="w"):
  with tf1.variable_scope("model", reuse=tf1.AUTO_REUSE):
    return tf1.get_variable(name, initializer=value)


def scale(x):
  return weight() * x


def same(*values):
  return values


def descend(loss, *_):
  return Output(SGD(0.1), loss)


@pytest.mark.parametrize(
  ("method", "expected"), [("sum", 0), ("mean", 0.75), ("running_mean", 0.75)]
)
def test_a_group_makes_one_update(method, expected):
  entries, (w,) = run(
    [scale, same], optimizer_function=descend, reduction_method=method
  )
  assert w == pytest.approx(expected, abs=1e-6)
  np.testing.assert_array_equal(entries, [[1, 2, 3, 4]])


def test_two_layers_train_as_numpy_does():
  x, first, second = (
    arrays.normal(16, 2, 3),
    arrays.normal(3, 4, seed=1),
    arrays.normal(4, 1, seed=2),
  )
  stages = [
    lambda rate, x: (rate, tf.tanh(x @ weight(first, "a"))),
    lambda rate, h: (rate, tf.reduce_sum((h @ weight(second, "b")) ** 2) / 2),
  ]
  entries, weights = run(
    stages,
    ipus=4,
    data=x,
    feed=0.01,
    repeat_count=2,
    outfeed_loss=True,
    optimizer_function=lambda rate, loss: Output(
      ipu.optimizers.CrossReplicaOptimizer(SGD(rate)), loss
    ),
  )
  a, b, losses = first.astype(float), second.astype(float), []
  for group in x.reshape(2, 16, 3):
    h = np.tanh(group @ a)
    losses.append(((h @ b) ** 2 / 2).reshape(4, 2, 2).sum(-1))
    a, b = (
      a - 0.005 * group.T @ (h @ b @ b.T * (1 - h**2)),
      b - 0.005 * h.T @ h @ b,
    )
  np.testing.assert_allclose(weights[0], a, atol=1e-5)
  np.testing.assert_allclose(weights[1], b, atol=1e-5)
  np.testing.assert_allclose(entries, np.concatenate(losses), rtol=1e-4)


def test_a_stage_works_on_copies_of_its_variables():
  entries, (total,) = run(
    [lambda x: weight(0.0).assign_add(x), lambda x: x], 2, repeat_count=2
  )
  assert (entries.tolist(), total) == ([1, 2, 5, 6], 6)


@pytest.mark.parametrize(
  ("last", "options", "expected"),
  [
    (lambda x: {"y": x}, {}, {"y": [1, 2, 3, 4]}),
    (lambda x: {"y": x}, {"accumulate_outfeed": True}, [{"y": [10]}]),
    (
      lambda x: (x, -x),
      {"optimizer_function": descend, "outfeed_mask": [True, False]},
      [[-1, -2, -3, -4]],
    ),
    (
      same,
      {
        "optimizer_function": descend,
        "outfeed_loss": True,
        "accumulate_outfeed": True,
      },
      [10],
    ),
    (
      lambda x: tf.constant(20000, tf.float16),
      {"accumulate_outfeed": True, "accumulate_outfeed_dtype": tf.float32},
      [[80000]],
    ),
    (
      lambda x: ipu.internal_ops.get_current_iteration_counter(),
      {"repeat_count": 2},
      [0, 1, 2, 3] * 2,
    ),
    (
      lambda x: x,
      {"batch_serialization_iterations": 2, "ipus": 1},
      list(range(1, 9)),
    ),
    (
      [lambda x: x, lambda x: (2 * x,)],
      {"device_mapping": [0, [0, 1]]},
      [[1, 2, 3, 4], [2, 4, 6, 8]],
    ),
  ],
)
def test_entries(last, options, expected):
  entries, _ = run([scale, last], **options)
  assert tf.nest.map_structure(lambda y: y.tolist(), entries) == expected


@pytest.mark.parametrize("source", ["variables", "tape"])
def test_a_keras_optimizer_in_a_strategy(source):
  strategy, updates = fixtures.strategy(4), Outfeed()

  class Telling(tf.keras.optimizers.SGD):
    def apply_gradients(self, pairs):
      updates.enqueue(pairs[0][0])
      return super().apply_gradients(pairs)

  with strategy.scope():
    w, optimizer = tf.Variable(1.0), Telling(0.01)
    infeed = ipu.ipu_infeed_queue.IPUInfeedQueue(
      tf.data.Dataset.from_tensor_slices(ELEMENTS)
    )

  @tf.function(jit_compile=True)
  def train():
    with tf.GradientTape() as tape:
      tape.watch(w)
      given = {"variables": [w]} if source == "variables" else {"tape": tape}
      ops.pipeline(
        [lambda x: w * x, same],
        4,
        infeed_queue=infeed,
        outfeed_mask=[True],
        optimizer_function=lambda loss: Output(optimizer, loss, **given),
      )

  strategy.run(train)
  assert w.numpy() == pytest.approx(1 - 0.36)
  assert updates.dequeue().numpy().tolist() == [[16, 20]]


def test_stages_on_one_ipu_add_their_gradients():
  _, (w,) = run(
    [scale, scale], ipus=1, device_mapping=[0, 0], optimizer_function=descend
  )
  assert w == pytest.approx(1 - 0.1 * 2 * 10)


def smuggling_stages():
  kept = []
  return [lambda x: kept.append(x + 1) or x, lambda x: x + kept[0]]


TRAINING = {"optimizer_function": descend}
PRECONDITION = tf.errors.FailedPreconditionError


@pytest.mark.parametrize(
  ("options", "error", "words"),
  [
    ({"count": None}, ValueError, "must be specified"),
    ({"count": -1}, ValueError, "must be >= 0"),
    ({"continuous_weight_updates": True}, NotImplementedError, "not supported"),
    (
      {"reduction_method": "max", **TRAINING},
      ValueError,
      "Cannot parse max as",
    ),
    (
      {"batch_serialization_iterations": 2, "device_mapping": [0, 1]},
      NotImplementedError,
      "single IPU",
    ),
    ({"pipeline_schedule": 0}, TypeError, "is not a member of"),
    ({"stages": scale}, TypeError, "needs to be a list or a tuple"),
    ({"stages": [scale]}, ValueError, "at least two"),
    ({"outfeed_queue": 1}, TypeError, "is not an instance of"),
    ({"outfeed_queue": None}, ValueError, "has tensor outputs"),
    ({"outfeed_loss": True}, ValueError, "An optimizer_function must be"),
    (
      {"outfeed_mask": [True, True], **TRAINING},
      ValueError,
      "need to match in size",
    ),
    (
      {"forward_propagation_stages_poplar_options": [1, 2]},
      TypeError,
      "of type PipelineStageOptions",
    ),
    (
      {"stages": smuggling_stages()},
      ValueError,
      "Trying to capture the tensor",
    ),
    (
      {"stages": [same, same], **TRAINING},
      ValueError,
      "No variables to optimize",
    ),
    ({"count": 6, **TRAINING}, PRECONDITION, "must be a multiple of 4"),
    (
      {"count": lambda: tf1.placeholder_with_default(3, [])},
      PRECONDITION,
      "depth is invalid",
    ),
    (
      {"stages": [scale, scale]},
      tf.errors.UnimplementedError,
      "is trying to use an input",
    ),
    (
      {"ipus": 1},
      tf.errors.InternalError,
      "needs to divide the number of IPUs",
    ),
    (
      {
        "pipeline_schedule": Schedule.Sequential,
        "recomputation_mode": ops.RecomputationMode.RecomputeThenBackpropagate,
      },
      tf.errors.UnimplementedError,
      "does not support",
    ),
  ],
)
def test_refusals(options, error, words):
  with pytest.raises(error, match=words):
    run(**{"stages": [scale, same], **options})


@marks.exhaustive
def test_a_stage_cannot_close_over_an_outer_tensor_nor_a_program_have_two():
  fixtures.strategy(2)
  with fixtures.session() as session:
    outer = tf1.placeholder(tf.float32, [])
    with pytest.raises(ValueError, match="Trying to capture the tensor"):
      fixtures.compiled(lambda: ops.pipeline([lambda: outer + 1, same], 2))
    with pytest.raises(ValueError, match="Trying to capture the tensor"):
      fixtures.compiled(
        lambda: ops.pipeline(
          [weight, same],
          4,
          outfeed_mask=[True],
          optimizer_function=lambda y: Output(SGD(outer), y),
        )
      )
    stages = [lambda: 1.0, lambda x: tf.no_op()]
    both = fixtures.compiled(lambda: [ops.pipeline(stages, 2) for _ in "ab"])
    with pytest.raises(PRECONDITION, match="Only a single"):
      session.run(both)


def test_an_optimizer_functions_output_is_checked_whenever_it_is_set():
  output = Output(SGD(1.0), tf.constant(1.0))
  assert (output.apply_gradients_args, output.compute_gradients_kwargs) == (
    (),
    {},
  )
  for name, value, error, words in [
    ("opt", 1, TypeError, "must be a TensorFlow Optimizer"),
    ("loss", 1, TypeError, "Tensor"),
    ("apply_gradients_args", [1], TypeError, "must be a tuple"),
    ("variables", [1], ValueError, "may only be used with OptimizerV2"),
  ]:
    with pytest.raises(error, match=words):
      setattr(output, name, value)
  output = Output(tf.keras.optimizers.SGD(), tf.constant(1.0), variables=[1])
  with pytest.raises(ValueError, match="may not be used when"):
    output.tape = tf.GradientTape()


@pytest.mark.parametrize("stages", range(2, 7))
def test_the_phases_of_the_schedules(stages):
  mapping = list(range(stages))
  found = [schedules.phases(schedule, mapping, True) for schedule in Schedule]
  assert found == [2 * stages, stages, 1]
