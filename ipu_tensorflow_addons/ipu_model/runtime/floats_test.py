"""How float16 overflows and rounds, and the flags that stop a run."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from conformance.fixtures import ipu
from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.testing import marks

HALF, NAN, INF = np.float16, float("nan"), float("inf")


@pytest.fixture(autouse=True)
def as_hardware(monkeypatch):
  monkeypatch.setenv("TF_POPLAR_FLAGS", "")


def strategy(*flags, ipus=1):
  options = {
    f"floating_point_behaviour.{x}": 1 if x == "esr" else True for x in flags
  }
  return fixtures.strategy(ipus, options)


def run(function, *inputs, flags=()):
  program = tf.function(lambda *xs: function(*xs), autograph=False)
  return strategy(*flags).run(program, list(map(tf.constant, inputs))).numpy()


def there_and_back(x):
  return tf.cast(tf.cast(x, tf.float16), tf.float32)


@pytest.mark.parametrize(
  ("function", "inputs", "flags", "expected"),
  [
    (tf.multiply, [HALF([400, -400, 3]), HALF(400)], [], [65504, -65504, 1200]),
    (tf.matmul, [HALF([[400]])] * 2, ["nanoo"], [[NAN]]),
    (tf.divide, [HALF(3), HALF(0)], [], NAN),
    (tf.add, [HALF(1), HALF(INF)], [], INF),
    (tf.exp, [HALF(1000)], [], 65504),
    (tf.divide, [3.0, 0.0], [], INF),
    (tf.divide, [3.0, 2.0], ["set_all"], 1.5),
    (tf.reduce_mean, [HALF([60000] * 3)], [], 60000),
    (lambda x: tf.cast(x, tf.float16), [70000.0], [], 65504),
    (there_and_back, [70000.0], [], 70000),
    (lambda x: tf.cast(x, tf.int32), [NAN], [], -(2**31)),
    (lambda x: ipu.loops.repeat(2, tf.square, [x]), [HALF(20)], [], 65504),
  ],
)
def test_results(function, inputs, flags, expected):
  np.testing.assert_array_equal(run(function, *inputs, flags=flags), expected)


@pytest.mark.parametrize(
  ("function", "inputs", "flag"),
  [
    (tf.multiply, [HALF(400), HALF(400)], "oflo"),
    (tf.multiply, [1e30, 1e30], "oflo"),
    (tf.divide, [HALF(3), HALF(0)], "div0"),
    (tf.sqrt, [-1.0], "inv"),
    (lambda x: tf.cast(x, tf.int32), [NAN], "inv"),
  ],
)
def test_a_flag_stops_the_run_and_the_others_do_not(function, inputs, flag):
  with pytest.raises(tf.errors.InternalError, match="Tiles in excepted state"):
    run(function, *inputs, flags=[flag])
  run(function, *inputs, flags={"oflo", "div0", "inv"} - {flag})


def test_a_flag_sees_inside_a_layer():
  with pytest.raises(tf.errors.InternalError, match="oflo is on"):
    run(layers.LayerNormalization(), [[1e30, -1e30]], flags=["oflo"])


def test_poplars_model_ignores_the_flags(monkeypatch):
  monkeypatch.setenv("TF_POPLAR_FLAGS", "--use_ipu_model")
  assert run(tf.multiply, HALF(400), HALF(400), flags=["set_all"]) == INF
  config = ipu.config.IPUConfig()
  config.floating_point_behaviour.nanoo = True
  with pytest.warns(UserWarning) as caught:
    config.configure_ipu_system()
  assert "not supported on IPU_MODEL" in str(caught[0].message)


def test_stochastic_rounding_is_unbiased_and_a_scope_overrides_it():
  # Each lies a quarter of the way from one float16 to the next.
  below = np.array([1, -2 - 2**-9, 2**-20], np.float32)
  spacing = np.array([2**-10, 2**-9, 2**-24], np.float32)
  x = np.tile(below + spacing / 4, (20000, 1))
  ipu.utils.reset_ipu_seed(0)
  rounded = run(lambda x: tf.cast(x, tf.float16), x, flags=["esr"])
  steps = (rounded.astype(np.float32) - below) / spacing
  assert set(steps.ravel()) == {0, 1}
  np.testing.assert_allclose(steps.mean(0), 0.25, atol=0.015)

  def to_nearest(x):
    with ipu.scopes.stochastic_rounding(False):
      return tf.cast(x, tf.float16)

  np.testing.assert_array_equal(run(to_nearest, x, flags=["esr"]), HALF(x))


@pytest.mark.parametrize(
  "optimizer",
  [
    lambda: tf.keras.optimizers.SGD(1.0),
    pytest.param(
      lambda: tf.compat.v1.train.MomentumOptimizer(1.0, 0.0),
      marks=marks.exhaustive,
    ),
  ],
)
def test_small_updates_stall_unless_they_are_rounded_at_random(optimizer):
  def train(seed, *flags):
    device = strategy(*flags, ipus=2)
    ipu.utils.reset_ipu_seed(seed)
    with device.scope():
      w, descent = tf.Variable(np.ones(2000, HALF)), optimizer()

    def step():
      descent.apply_gradients([(tf.fill([2000], HALF(2**-14)), w)])

    @tf.function
    def program():
      ipu.loops.repeat(64, step)
      return ipu.all_to_all_op.all_gather(w, 2)

    first, second = device.run(program).numpy().astype(float)
    np.testing.assert_array_equal(first, second)
    return first

  assert (train(1) == 1).all()
  weights = train(1, "esr")
  assert 1 - weights.mean() == pytest.approx(64 * 2 * 2**-14, rel=0.03)
  assert (train(1, "esr") == weights).all() and (
    train(2, "esr") != weights
  ).any()
