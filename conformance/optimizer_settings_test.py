"""Each setting changes the result as stock Keras's does, or is refused."""

import inspect
import json

import numpy as np
import pytest
import tensorflow as tf

from conformance import suites, table
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.compat.optimizers import base
from ipu_tensorflow_addons.keras import optimizers
from ipu_tensorflow_addons.testing import arrays, marks

keras = tf.keras
every_optimizer = suites.each(
  "case", table.OPTIMIZERS, quick=["SGDIpuOptimizer"]
)
needs_keras_3 = pytest.mark.skipif(not KERAS_3, reason="a setting of Keras 3")

# For each argument, a value that neither a row nor a default has.
OTHER_VALUES = {
  "amsgrad": False,
  "beta_1": 0.3,
  "beta_2": 0.9,
  "clipnorm": 0.1,
  "clipvalue": 0.1,
  "debiasing": lambda case: not case.make().debiasing,
  "epsilon": 0.5,
  "exclude_from_layer_adaptation": ["kernel"],
  "exclude_from_weight_decay": ["head"],
  "friction": 0.5,
  "global_clipnorm": 0.1,
  "gradient_transformers": [lambda pairs: [(-g, v) for g, v in pairs]],
  "learning_rate": 0.3,
  "m_dtype": tf.bfloat16,
  "momentum": 0.2,
  "momentum_accum_dtype": tf.bfloat16,
  "nesterov": False,
  "optimizer_compute_precisions": (
    lambda case: [tf.bfloat16] * len(case.make().opt_dtypes)
  ),
  "v_dtype": tf.bfloat16,
  "vhat_dtype": tf.bfloat16,
  "weight_decay_rate": 0.7,
  "weight_norm_clip": 0.1,
}
INHERITED = [
  "clipnorm",
  "clipvalue",
  "global_clipnorm",
  "gradient_transformers",
]
KERAS_3_SETTINGS = [
  {"weight_decay": 0.5},
  {"use_ema": True, "ema_momentum": 0.5},
  {"use_ema": True, "ema_momentum": 0.5, "ema_overwrite_frequency": 2},
  {"loss_scale_factor": 4.0},
  {"gradient_accumulation_steps": 2},
  {"clipnorm": 0.1},
  {"clipnorm": 0.0},
  {"global_clipnorm": 0.1},
]


def new_weights():
  head = keras.layers.Dense(2, name="head")
  head(tf.ones([1, 3]))
  arrays.randomize_weights(head)
  return head.trainable_weights


def trained(rule, weights=None):
  weights = weights or new_weights()
  for step, size in enumerate([1, 0.1, 3, 2]):
    gradients = [arrays.normal(*w.shape, seed=step) * size for w in weights]
    rule.apply_gradients(zip(map(tf.constant, gradients), weights))
  if KERAS_3:
    rule.finalize_variable_values(weights)
  return np.concatenate([weight.numpy().ravel() for weight in weights])


def copied(rule):
  return type(rule).from_config(json.loads(json.dumps(rule.get_config())))


def arguments():
  for case in table.OPTIMIZERS:
    own = set(inspect.signature(case.cls).parameters) - {"name", "kwargs"}
    if case.cls.__module__.startswith(optimizers.__name__):
      own.add("optimizer_compute_precisions")
    for name in [*sorted(own), *INHERITED]:
      is_quick = case.cls is optimizers.SGDIpuOptimizer
      yield pytest.param(
        case,
        name,
        id=f"{case}-{name}",
        marks=() if is_quick else marks.exhaustive,
      )


@pytest.mark.parametrize(("case", "name"), list(arguments()))
def test_setting_an_attribute_is_like_giving_the_argument(case, name):
  value = OTHER_VALUES[name]
  value = value(case) if callable(value) else value
  common = {"learning_rate": 0.1, "clipvalue": None}
  given = trained(case.make(**{**common, name: value}))
  assert (given != trained(case.make(**common))).any()
  later = case.make(**common)
  setattr(later, name, value)
  if name != "gradient_transformers":  # No Keras saves these.
    np.testing.assert_array_equal(trained(copied(later)), given)
  np.testing.assert_array_equal(trained(later), given)


@marks.exhaustive
@needs_keras_3
@every_optimizer
@pytest.mark.parametrize("settings", KERAS_3_SETTINGS, ids=str)
def test_keras_3s_settings_act_as_they_do_around_any_rule(case, settings):
  def make(**options):
    return case.make(learning_rate=0.1, clipvalue=None, **options)

  class Stock(keras.optimizers.Optimizer):
    def update_step(self, gradient, variable, learning_rate):
      rules[variable.shape.rank].apply_gradients([(gradient, variable)])

  rules = {1: make(), 2: make()}
  weights = new_weights()
  for rank, weight in zip((2, 1), weights):
    rules[rank].build([weight])
  expected = trained(Stock(0.1, **settings), weights)
  later = make()
  for name, value in settings.items():
    setattr(later, name, value)
  for rule in (make(**settings), copied(later), later):
    np.testing.assert_allclose(trained(rule), expected, atol=1e-6)


@needs_keras_3
@every_optimizer
@pytest.mark.parametrize("by", ["var_list", "var_names"])
def test_the_method_excludes_from_weight_decay(case, by):
  weights, rule = new_weights(), case.make(weight_decay=0.5)
  chosen = weights[1:] if by == "var_list" else ["bias"]
  rule.exclude_from_weight_decay(**{by: chosen})
  for each, variables in ((copied(rule), new_weights()), (rule, weights)):
    before = [weight.numpy() for weight in variables]
    each.apply_gradients([(tf.zeros(w.shape), w) for w in variables])
    same = [(w.numpy() == old).all() for w, old in zip(variables, before)]
    assert same == [False, True]


@needs_keras_3
def test_weight_decay_that_is_set_between_steps():
  rule, weights = optimizers.SGDIpuOptimizer(0.1), []
  for decay in (None, 0.5):
    rule.weight_decay = decay
    weights.append(tf.Variable(1.0))
    rule.apply_gradients([(tf.zeros([]), weight) for weight in weights])
  np.testing.assert_allclose([w.numpy() for w in weights], 0.95)


@needs_keras_3
def test_lambs_patterns_exclude_from_keras_3s_weight_decay():
  head, body = (tf.Variable(1.0, name=name) for name in ("head", "body"))
  optimizers.LAMBIpuOptimizer(
    0.1, weight_decay=0.5, exclude_from_weight_decay=["head"]
  ).apply_gradients([(tf.zeros([]), head), (tf.zeros([]), body)])
  np.testing.assert_allclose([head.numpy(), body.numpy()], [1, 0.95])


@needs_keras_3
def test_minimize_scales_the_loss_that_it_unscales():
  weight = tf.Variable(1.0)
  rule = optimizers.SGDIpuOptimizer(0.5, loss_scale_factor=8.0)
  rule.minimize(lambda: 1 * weight, [weight])
  assert weight.numpy() == 0.5


@pytest.mark.parametrize("kept_as", ["early attribute", "attribute", "hyper"])
def test_a_subclass_applies_its_own_weight_decay_once(kept_as):
  class Decay(optimizers.IpuOptimizerBase):
    def __init__(self):
      if kept_as == "early attribute":
        self.weight_decay = 0.5
      super().__init__("decay")
      self._set_hyper("learning_rate", 1.0)
      if kept_as == "attribute":
        self.weight_decay = 0.5
      if kept_as == "hyper":
        self._set_hyper("weight_decay", 0.5)

    def _resource_apply_dense(self, grad, var):
      return var.assign_sub(self.weight_decay * var)

  weight, rule = tf.Variable(1.0), Decay()
  rule.apply_gradients([(tf.zeros([]), weight)])
  rule.weight_decay = 0.25
  rule.apply_gradients([(tf.zeros([]), weight)])
  assert weight.numpy() == 0.5 * 0.75


def test_momentum_may_be_turned_on_before_the_first_step():
  rule = optimizers.SGDIpuOptimizer(0.1)
  rule.momentum = 0.5
  expected = trained(base.stock.SGD(0.1, momentum=0.5))
  np.testing.assert_allclose(trained(rule), expected, atol=1e-6)


@pytest.mark.parametrize(
  ("cls", "name", "value"),
  [
    (optimizers.SGDIpuOptimizer, "momentum", 0.5),
    (optimizers.SGDIpuOptimizer, "decay", 0.5),
    (optimizers.AdamIpuOptimizer, "m_dtype", tf.float16),
    (optimizers.AdamIpuOptimizer, "beta_1", 1.5),
    (optimizers.AdamIpuOptimizer, "epsilon", -1),
    (optimizers.LAMBIpuOptimizer, "exclude_from_weight_decay", "bias"),
    (optimizers.LAMBIpuOptimizer, "optimizer_compute_precisions", [tf.float16]),
  ],
)
def test_what_cannot_take_effect_is_refused(cls, name, value):
  rule = cls()
  trained(rule)
  with pytest.raises(ValueError, match=f"`{name}`"):
    setattr(rule, name, value)


@needs_keras_3
def test_a_number_does_not_replace_a_schedule_that_is_in_use():
  schedule = keras.optimizers.schedules.ExponentialDecay(0.1, 1, 0.5)
  rule = optimizers.SGDIpuOptimizer(schedule)
  trained(rule)
  with pytest.raises(TypeError, match="`learning_rate` is a schedule"):
    rule.learning_rate = 0.5
