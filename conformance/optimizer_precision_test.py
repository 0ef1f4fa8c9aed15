"""In half precision, no step is larger than float32's, but for rounding."""

import functools
import inspect

import numpy as np
import pytest
import tensorflow as tf

from conformance import table
from ipu_tensorflow_addons.keras import optimizers
from ipu_tensorflow_addons.testing import arrays, marks
from ipu_tensorflow_addons.testing.reference import optimizers as rules

Adam = optimizers.AdamIpuOptimizer
HALVES = [tf.float16, tf.bfloat16]
# Both half dtypes hold these exactly, from float16's least to near its most.
SIZES = 2.0 ** np.arange(-24, 16, 3)


def slot_arguments(cls):
  return [n for n in inspect.signature(cls).parameters if n.endswith("_dtype")]


def histories(count):
  """Returns gradients that come once, stay, and fade, in each of the sizes."""
  step = np.arange(count)[:, None]
  shapes = np.hstack([step == 0, step >= 0, 1.0 * (step < 5)])
  return (shapes[:, :, None] * SIZES).reshape(count, -1)


def steps(rule, gradients, dtype=tf.float32, jit_compile=False):
  """Returns each step, taken from zero so that the weight rounds nothing."""
  weight = tf.Variable(tf.zeros(gradients.shape[1:], dtype))

  rule._create_all_weights([weight])

  def step(gradient):
    weight.assign(tf.zeros_like(weight))
    rule.apply_gradients([(tf.cast(gradient, dtype), weight)])
    return tf.cast(weight, tf.float32)

  each_step = tf.function(
    lambda rows: tf.map_fn(step, rows, parallel_iterations=1),
    jit_compile=jit_compile,
    autograph=False,
  )
  return each_step(tf.constant(gradients, tf.float32)).numpy()


def variants():
  for case in table.OPTIMIZERS:
    slots = slot_arguments(case.cls)
    if not slots:  # Its arithmetic is a user's own.
      continue
    count = len(case.make().opt_dtypes)
    for half in HALVES:
      options = {
        "weight": {},
        "arithmetic": {"optimizer_compute_precisions": [half] * count},
        **{slot: {slot: half} for slot in slots},
      }
      for name, option in options.items():
        dtype = half if name in ("weight", "arithmetic") else tf.float32
        yield pytest.param(
          case,
          dtype,
          {**dict.fromkeys(slots), **option},
          id=f"{case}-{name}-{half.name}",
          marks=()
          if (name, half) == ("weight", tf.float16)
          else marks.exhaustive,
        )


@pytest.mark.parametrize(("case", "dtype", "options"), list(variants()))
def test_no_step_is_larger_than_float32s(case, dtype, options):
  # The row's own settings would hide the extremes.
  names = inspect.signature(case.cls).parameters
  extremes = {"beta_1": 0.9, "beta_2": 0.999, "epsilon": 1e-7}
  common = {name: extremes[name] for name in names if name in extremes}
  common.update(learning_rate=2.0**-6, clipvalue=None)
  gradients = histories(40)
  wide = dict.fromkeys(slot_arguments(case.cls))
  exact = steps(case.make(**common, **wide), gradients)
  found = steps(case.make(**common, **options), gradients, dtype)
  assert (np.abs(found) <= 1.05 * np.abs(exact) + 2.0**-25).all()
  # Nor are they smaller, where float16 has the range for the first moment.
  is_in_range = (gradients[0] > 1e-3) & (np.abs(exact[:10]) > 1e-4)
  np.testing.assert_allclose(
    found[:10][is_in_range], exact[:10][is_in_range], rtol=0.05
  )


@marks.exhaustive
@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize(
  ("dtype", "v_dtype"), [(tf.float16, None), (tf.float32, tf.float16)]
)
def test_a_small_gradient_and_then_none(dtype, v_dtype, jit_compile):
  gradients = np.array([[1e-3]] + [[0.0]] * 9)
  found = steps(Adam(1e-3, v_dtype=v_dtype), gradients, dtype, jit_compile)
  expected = rules.adam(np.zeros(1), gradients, lambda _: 1e-3)
  np.testing.assert_allclose(found.sum(), expected, rtol=0.01)
  assert np.abs(found).max() <= 1.001e-3


@marks.exhaustive
@pytest.mark.parametrize("half", HALVES, ids=lambda dtype: dtype.name)
def test_slow_averages_do_not_stall(half):
  noise = arrays.normal(2500, len(SIZES))
  gradients = np.hstack([np.ones_like(noise) * SIZES, noise * SIZES])
  found = steps(Adam(v_dtype=half), gradients)
  np.testing.assert_allclose(
    found, steps(Adam(), gradients), rtol=0.1, atol=1e-7
  )

  heavy = optimizers.SGDIpuOptimizer(1.0, 0.999, momentum_accum_dtype=half)
  coasting = steps(heavy, np.eye(1000, 1))
  np.testing.assert_allclose(coasting[-1], -(0.999**999), rtol=0.05)


def test_gradients_beyond_float16s_range():
  gradients = np.array([[1e7, -1e12]] + [[0.0, 0.0]] * 3)
  for make, slots in [
    (Adam, {"m_dtype": tf.float16, "v_dtype": tf.float16}),
    (
      functools.partial(optimizers.SGDIpuOptimizer, 1.0, 0.5),
      {"momentum_accum_dtype": tf.float16},
    ),
  ]:
    exact = steps(make(), gradients)
    assert (np.abs(steps(make(**slots), gradients)) <= np.abs(exact)).all()


@pytest.mark.parametrize("clip", ["clipnorm", "global_clipnorm"])
@pytest.mark.parametrize("size", [2.0**-14, 2.0**12])
def test_clipping_by_norm_in_float16(clip, size):
  rule = optimizers.SGDIpuOptimizer(1 / size, **{clip: 2.5 * size})
  found = steps(rule, np.array([[3.0, 4.0]]) * size, tf.float16)
  np.testing.assert_allclose(found, [[-1.5, -2]], rtol=1e-3)


def test_slots_that_were_stored_by_a_plain_cast_keep_their_meaning():
  rule, weight = Adam(1e-3), tf.Variable(tf.zeros(4, tf.float16))
  rule._create_all_weights([weight])
  m = np.float16([0.1, 1e-3, 1e-4, 1.0])
  v = np.float16([1e-3, 1e-7, 1e-9, np.inf])  # The third has vanished.
  rule.set_weights([np.array(1), m, v])
  rule.apply_gradients([(tf.zeros_like(weight), weight)])
  variance = 0.999 * np.float64([*v[:2], 1e-9, np.inf]) / (1 - 0.999**2)
  expected = -1e-3 * 0.9 * np.float64(m) / 0.19 / (np.sqrt(variance) + 1e-7)
  np.testing.assert_allclose(
    weight.numpy()[[0, 1, 3]], expected[[0, 1, 3]], 2e-3
  )
  assert -1e-3 < weight.numpy()[2] < 0.8 * expected[2]


@marks.exhaustive
def test_an_update_inside_forward_mode():
  weight, rule = tf.Variable([1.0]), optimizers.LAMBIpuOptimizer(0.5)
  rule.v_dtype = rule.m_dtype = tf.float16

  @tf.function
  def step(x):
    with tf.autodiff.ForwardAccumulator(x, tf.ones(1)) as accumulator:
      y = 3 * x
      rule.apply_gradients([(y, weight)])
    return accumulator.jvp(y)

  assert step(tf.ones(1)) == [3]
  np.testing.assert_allclose(weight, 0.5, rtol=1e-5)
