"""Users' schedules and hooks are called as often as stock Keras calls them."""

import collections
import functools

import numpy as np
import pytest
import tensorflow as tf

from conformance import suites, table
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.compat.optimizers import base
from ipu_tensorflow_addons.keras import optimizers
from ipu_tensorflow_addons.testing import device, marks, placement

keras = tf.keras
every_optimizer = suites.each(
  "case", table.OPTIMIZERS, quick=["SGDIpuOptimizer"]
)
on_stock_keras = pytest.mark.skipif(
  KERAS_3 and placement.on_ipu(), reason="the model refuses these hooks"
)
STEPS = 3


class Counter:
  """A function that counts how often it runs, in a graph too."""

  def __init__(self, function):
    self.function, self.calls = function, tf.Variable(0, trainable=False)

  def __call__(self, *args):
    self.calls.assign_add(1)
    return self.function(*args)

  def count(self):
    return int(self.calls.numpy())


class Schedule(keras.optimizers.schedules.LearningRateSchedule):
  def __init__(self, function):
    self.function = function

  def __call__(self, step):
    return self.function(step)


def train(make, mode, constraint=None, dtypes=("float32", "float32")):
  """Gives each of two weights of 1 three gradients of 1, and returns one."""
  strategy = device.strategy() if mode == "device" else None
  with (strategy or tf.distribute.get_strategy()).scope():
    rule = make()
    if mode in ("fit", "loss scaling"):
      dense = keras.layers.Dense(
        1, kernel_initializer="ones", kernel_constraint=constraint
      )
      model = keras.Sequential([keras.Input((1,)), dense])
      if mode == "loss scaling":
        rule = keras.mixed_precision.LossScaleOptimizer(rule)
      model.compile(rule, lambda _, y: y)
      ones = np.ones((STEPS, 1))
      model.fit(ones, ones, batch_size=1, verbose=0)
      return model.get_weights()[0].item()
    weights = [
      tf.Variable(tf.ones([], d), constraint=constraint) for d in dtypes
    ]

  def step():
    rule.apply_gradients([(tf.ones_like(w), w) for w in weights])

  run = step if mode == "eager" else tf.function(step)
  for _ in range(STEPS):
    strategy.run(run) if strategy else run()
  return float(weights[0].numpy())


@marks.exhaustive
@every_optimizer
@pytest.mark.parametrize("mode", ["eager", "device", "fit", "loss scaling"])
def test_each_function_runs_once_in_a_step(case, mode):
  plain = case.make(learning_rate=0.1)
  counters = {
    name: Counter(functools.partial(tf.constant, float(getattr(plain, name))))
    for name in set(plain._hyper) - {"decay", "learning_rate"}
  }
  hypers = dict(counters)
  schedule = counters["schedule"] = Counter(lambda _: 0.1)
  transformer = counters["transformer"] = Counter(lambda pairs: pairs)
  constraint = Counter(lambda weight: weight)
  train(
    lambda: case.make(
      learning_rate=Schedule(schedule),
      gradient_transformers=[transformer],
      clipvalue=None,
      **hypers,
    ),
    mode,
    constraint,
  )
  counts = {name: counter.count() for name, counter in counters.items()}
  assert counts == dict.fromkeys(counters, STEPS)
  assert constraint.count() == STEPS * (2 if mode in ("eager", "device") else 1)


@every_optimizer
@pytest.mark.parametrize(
  "options",
  [{}, {"weight_decay": 0.1}, {"gradient_accumulation_steps": 2}]
  if KERAS_3
  else [{}],
  ids=str,
)
def test_a_schedule_sees_the_steps_that_stock_keras_shows_it(case, options):
  def steps_seen(make):
    seen = []
    schedule = Schedule(lambda step: seen.append(float(step)) or 0.1)
    train(
      lambda: make(learning_rate=schedule, **options),
      "eager",
      dtypes=("float32", "float64"),
    )
    return seen

  assert steps_seen(case.make) == steps_seen(base.stock.SGD)


@pytest.mark.parametrize("mode", ["eager", "graph", "fit"])
def test_a_schedule_that_returns_its_count(mode):
  calls = tf.Variable(0.0, trainable=False)
  schedule = Schedule(lambda _: tf.identity(calls.assign_add(1.0)))
  result = train(lambda: optimizers.SGDIpuOptimizer(schedule), mode)
  assert (result, calls.numpy()) == (-5, 3)


@every_optimizer
def test_a_schedule_that_enqueues_its_rate(case):
  queue = tf.queue.FIFOQueue(100, tf.float32, shapes=[[]])

  def rate(step):
    value = tf.math.rsqrt(step + 1)
    queue.enqueue(value)
    return value

  train(lambda: case.make(learning_rate=Schedule(rate)), "graph")
  np.testing.assert_allclose(
    queue.dequeue_many(queue.size()), np.array([1, 2, 3]) ** -0.5, rtol=1e-6
  )


@on_stock_keras
@every_optimizer
def test_hooks_run_as_often_as_in_keras_2(case):
  expected = {
    "_compute_gradients": 1,
    "_transform_loss": 1,
    "_get_gradients": 1,
    "_create_slots": 1,
    "_prepare_local": 1,
    "_decayed_lr": 1,
    "_transform_unaggregated_gradients": 1,
    "_aggregate_gradients": 1,
    "_transform_gradients": 1,
    "_resource_apply_dense": 2,
  }
  calls = collections.Counter()

  def counting(name):
    def hook(self, *args, **kwargs):
      calls[name] += 1
      return getattr(case.cls, name)(self, *args, **kwargs)

    def dense_hook(self, grad, var, apply_state=None):
      return hook(self, grad, var, apply_state)

    return dense_hook if name == "_resource_apply_dense" else hook

  cls = type(
    "Counting", (case.cls,), {name: counting(name) for name in expected}
  )
  rule, weights = cls(**case.arguments), [tf.Variable(1.0), tf.Variable(2.0)]
  for _ in range(STEPS):
    rule.minimize(lambda: weights[0] * weights[1], weights)
  assert calls == {name: STEPS * count for name, count in expected.items()}


@every_optimizer
def test_a_wrapper_may_call_the_hooks_itself(case):
  rule, weight = case.make(clipvalue=None), tf.Variable(1.0)
  rule._create_slots([weight])
  rule._resource_apply_dense(tf.ones([]), weight, rule._prepare([weight]))
  expected = case.reference(np.ones(1), [np.ones(1)])
  np.testing.assert_allclose(weight.numpy(), expected, rtol=1e-5)


@on_stock_keras
def test_fit_transforms_the_loss():
  class Doubling(optimizers.SGDIpuOptimizer):
    def _transform_loss(self, loss):
      return 2 * loss

  assert train(lambda: Doubling(1.0), "fit") == 1 - 2 * STEPS


def test_fit_calls_an_optimizers_own_minimize_or_refuses():
  class Idle(optimizers.SGDIpuOptimizer):
    def minimize(self, loss, var_list, tape):
      return super().minimize(loss, var_list, tf.zeros_like(loss), tape=tape)

  if KERAS_3:
    with pytest.raises(NotImplementedError, match="Idle overrides `minimize`"):
      train(Idle, "fit")
  else:
    assert train(Idle, "fit") == 1


@pytest.mark.skipif(not KERAS_3, reason="Keras 2 has no `update_step`")
@every_optimizer
def test_a_subclass_may_scale_the_rate_in_update_step(case):
  class Doubling(case.cls):
    def update_step(self, gradient, variable, learning_rate):
      super().update_step(gradient, variable, 2 * learning_rate)

  doubled = train(
    lambda: Doubling(**{**case.arguments, "learning_rate": 0.1}), "graph"
  )
  assert doubled == train(lambda: case.make(learning_rate=0.2), "graph")
