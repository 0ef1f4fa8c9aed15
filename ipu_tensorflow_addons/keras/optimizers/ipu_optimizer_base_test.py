"""The interface of Keras 2's optimizers, on either Keras."""

import numpy as np
import pytest
import tensorflow as tf

from ipu_tensorflow_addons.keras.optimizers.adam_optimizer import (
  AdamIpuOptimizer,
)
from ipu_tensorflow_addons.keras.optimizers.ipu_optimizer_base import (
  IpuOptimizerBase,
)
from ipu_tensorflow_addons.keras.optimizers.sgd_optimizer import SGDIpuOptimizer


def change(optimizer, gradient, dtype=tf.float32):
  weight = tf.Variable([0.0, 0.0], dtype=dtype)
  if isinstance(gradient, list):
    gradient = tf.constant(gradient, dtype)
  optimizer.apply_gradients([(gradient, weight)])
  return weight.numpy().tolist()


def test_slots():
  optimizer = IpuOptimizerBase("base")
  weight = tf.Variable([1.0, 2.0], dtype=tf.float16)
  plain = optimizer.add_slot(weight, "plain")
  wide = optimizer.add_slot_with_dtype(weight, "wide", tf.float32, "ones")
  given = optimizer.add_slot(weight, "given", tf.constant([3.0, 4.0]))
  slots = (plain, wide, given)
  assert [s.dtype for s in slots] == [tf.float16, tf.float32, tf.float16]
  assert [s.numpy().tolist() for s in slots] == [[0, 0], [1, 1], [3, 4]]
  assert optimizer.add_slot(weight, "wide") is wide
  assert optimizer.get_slot(weight, "wide") is wide
  assert optimizer.get_slot_names() == ["plain", "wide", "given"]
  assert optimizer.add_slot(weight, "row", shape=[3]).shape == [3]


def test_weights_are_the_step_then_each_slot_of_all_variables():
  weights = [tf.Variable(1.0), tf.Variable([1.0, 2.0])]
  optimizer = AdamIpuOptimizer(beta_1=0.5, beta_2=0.75)
  optimizer.minimize(
    lambda: weights[0] + 2 * tf.reduce_sum(weights[1]), weights
  )
  state = optimizer.get_weights()
  assert [part.tolist() for part in state] == [1, 0.5, [1, 1], 0.25, [1, 1]]
  assert state[0].dtype == np.int64
  assert len(optimizer.variables()) == len(optimizer.weights) == 5
  optimizer.set_weights([2 * part for part in state])
  assert optimizer.get_slot(weights[0], "v").numpy() == 0.5
  with pytest.raises(ValueError, match="weight"):
    optimizer.set_weights(state[:2])


def test_hyperparameters_are_attributes_that_a_traced_step_follows(tmp_path):
  optimizer, weight = SGDIpuOptimizer(lr=0.5), tf.Variable(0.0)

  @tf.function
  def step():
    optimizer.minimize(lambda: 1 * weight, [weight])

  step()
  optimizer.learning_rate = 2
  step()
  optimizer.lr.assign(4)
  step()
  assert weight.numpy() == -6.5
  path = tf.train.Checkpoint(optimizer=optimizer).write(str(tmp_path / "state"))
  for name, value in {"learning_rate": 4, "iter": 3, "momentum": 0}.items():
    key = f"optimizer/{name}/.ATTRIBUTES/VARIABLE_VALUE"
    assert tf.train.load_variable(path, key) == value


def test_a_callback_sets_the_rate():
  model = tf.keras.Sequential([tf.keras.Input((1,)), tf.keras.layers.Dense(1)])
  model.compile(AdamIpuOptimizer(0.5), "mse")
  halve = tf.keras.callbacks.LearningRateScheduler(lambda _, rate: rate / 2)
  model.fit(
    np.ones((2, 1)), np.ones((2, 1)), epochs=2, callbacks=[halve], verbose=0
  )
  assert model.optimizer.get_config()["learning_rate"] == 0.125


@pytest.mark.parametrize(
  "rate", [lambda: 0.5, tf.constant(0.5), tf.Variable(0.5)]
)
def test_other_kinds_of_rate(rate):
  assert change(SGDIpuOptimizer(rate), [2, 4]) == [-1, -2]


def test_float16_limits_neither_the_rate_nor_the_step():
  optimizer = SGDIpuOptimizer(2**-26)
  assert change(optimizer, [2**15, 0], tf.float16) == [-(2**-11), 0]
  schedule = tf.keras.optimizers.schedules.InverseTimeDecay(2.0**17, 1, 1)
  optimizer = SGDIpuOptimizer(schedule)
  optimizer.iterations.assign(2**17 - 1)
  assert change(optimizer, [1, 2], tf.float16) == [-1, -2]


@pytest.mark.parametrize(
  ("options", "expected"),
  [
    ({"clipnorm": 2.5}, [-1.5, -2]),
    ({"global_clipnorm": 2.5}, [-1.5, -2]),
    ({"clipvalue": 3.5}, [-3, -3.5]),
    (
      {"gradient_aggregator": lambda pairs: [(2 * g, v) for g, v in pairs]},
      [-6, -8],
    ),
    (
      {"gradient_transformers": [lambda p: [(g * g, v) for g, v in p]]},
      [-9, -16],
    ),
  ],
)
def test_clipping_and_transformers(options, expected):
  assert change(SGDIpuOptimizer(1, **options), [3, 4]) == expected
  if "gradient_aggregator" not in options:
    sparse = tf.IndexedSlices(
      tf.constant([2.0, 3, 2]), tf.constant([1, 0, 1]), tf.constant([2])
    )
    assert change(SGDIpuOptimizer(1, **options), sparse) == expected


def test_variables_may_join_after_the_first_step():
  optimizer = SGDIpuOptimizer(1, momentum=0.5)
  assert change(optimizer, [1, 2]) == change(optimizer, [1, 2]) == [-1, -2]


def test_a_subclass_may_take_sparse_gradients_itself():
  class Counter(IpuOptimizerBase):
    def _resource_apply_sparse(self, grad, var, indices):
      return self._resource_scatter_add(var, indices, grad)

  sparse = tf.IndexedSlices(tf.constant([2.0, 3]), tf.constant([1, 1]))
  assert change(Counter("counter"), sparse) == [0, 5]


def test_refusals():
  with pytest.raises(
    NotImplementedError, match="Must be implemented in subclasses"
  ):
    change(IpuOptimizerBase("base"), [1, 2])
  with pytest.raises(TypeError, match=r"Unexpected keyword argument.*nesterov"):
    AdamIpuOptimizer(nesterov=True)
  weight = tf.Variable(1.0)
  with tf.distribute.MirroredStrategy(["/cpu:0"]).scope():
    optimizer = AdamIpuOptimizer()
    with pytest.raises(ValueError, match="different from the scope"):
      optimizer.add_slot(weight, "m")


def test_a_replica_makes_the_slots():
  strategy = tf.distribute.OneDeviceStrategy("/cpu:0")
  with strategy.scope():
    weight, optimizer = tf.Variable(1.0), SGDIpuOptimizer(0.25, momentum=0.5)

  @tf.function
  def step():
    optimizer.apply_gradients([(tf.constant(1.0), weight)])

  strategy.run(step)
  strategy.run(step)
  assert weight.numpy() == 1 - 0.25 - (0.25 + 0.125)


def test_a_subclass_may_have_its_own_weight_decay():
  class Decay(IpuOptimizerBase):
    def __init__(self):
      super().__init__("decay")
      self._set_hyper("learning_rate", 1.0)
      self.weight_decay = 0.25

    def _resource_apply_dense(self, grad, var):
      return var.assign_sub(self.weight_decay * var)

  weight = tf.Variable(1.0)
  Decay().apply_gradients([(tf.constant(0.0), weight)])
  assert weight.numpy() == 0.75
