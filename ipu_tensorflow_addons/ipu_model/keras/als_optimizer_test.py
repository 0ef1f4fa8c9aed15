"""Automatic loss scaling, against steps worked by hand and in NumPy."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.testing import arrays, marks

keras = tf.keras
optimizers = keras.ipu.optimizers


def scaler(**options):
  return optimizers.ALSOptimizer(keras.optimizers.SGD(1.0), **options)


def weight(values, dtype="float16"):
  layer = keras.layers.Layer()
  start = keras.initializers.Constant(values)
  return layer.add_weight("w", np.shape(values), dtype, start)


def apply(optimizer, variable, gradient, **options):
  gradient = tf.constant(gradient, variable.dtype)
  optimizer.apply_gradients([(gradient, variable)], **options)
  return float(optimizer.loss_scaling_factor)


def test_the_factor_rises_after_each_period_and_stays_below_the_maximum():
  optimizer = scaler(
    initial_loss_scaling_factor=4,
    update_frequency=3,
    max_loss_scaling_factor=32,
  )
  w = weight([0.0])
  factors = [apply(optimizer, w, [1]) for _ in range(12)]
  assert factors == [4] * 3 + [8] * 4 + [16] * 5
  assert optimizer.previous_loss_scaling_factor == 8
  assert w.numpy() == -(4 / 4 + 4 / 8 + 4 / 16)


def test_large_gradients_lower_it_and_no_step_is_skipped():
  optimizer = scaler(initial_loss_scaling_factor=4, update_frequency=2)
  w = weight([0.0] * 3)
  apply(optimizer, w, [1, -9000, 0])
  assert list(optimizer.histogram) == [2, 1]
  apply(optimizer, w, [np.inf, 0, np.nan])
  assert list(optimizer.histogram) == [3, 3]
  assert apply(optimizer, w, [0, 0, 0]) == 2
  np.testing.assert_allclose(w.numpy(), [-65504 / 4, 9000 / 4, 0], 1e-3)


def test_it_can_count_captured_gradients_alone():
  optimizer = scaler(captured_grads_only=True)
  captured = {"a": [tf.constant([1, 9000, 9000], tf.float16)], "b": [1.0]}
  apply(optimizer, weight([0.0]), [1], captured_grads=captured)
  assert list(optimizer.histogram) == [1, 2]


@pytest.mark.parametrize(
  "name, value, message",
  [
    ("update_frequency", 0, "must be nonzero and positive"),
    ("increase_factor", 3, "must be a power of two"),
    ("ratio_threshold", 1, "must be greater than zero and less than one"),
    ("initial_loss_scaling_factor", 32768, "must be less than max_loss"),
    ("initial_loss_scaling_factor", 16384, "x increase_factor must be less"),
  ],
)
def test_an_option_is_checked_when_given_and_when_set(name, value, message):
  with pytest.raises(ValueError, match=f"{name} {message}"):
    scaler(**{name: value})
  with pytest.raises(ValueError, match=f"{name} {message}"):
    setattr(scaler(), name, value)


def test_a_config_makes_it_again():
  optimizer = optimizers.ALSGradientAccumulationOptimizer(
    scaler(update_frequency=3), 2
  )
  copy = type(optimizer).from_config(optimizer.get_config())
  assert copy.als_optimizer.update_frequency == copy.update_frequency == 3
  with pytest.raises(ValueError, match="histogram is a read only property"):
    copy.histogram = 0


def momentum(state, g, step):
  state["m"] = 0.9 * state.get("m", 0) + g
  return state["m"]


def adam(state, g, step):
  state["m"] = 0.9 * state.get("m", 0) + 0.1 * g
  state["v"] = 0.999 * state.get("v", 0) + 0.001 * g**2
  correction = np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
  return correction * state["m"] / (np.sqrt(state["v"]) + 1e-7)


def rms_prop(state, g, step):
  state["v"] = 0.9 * state.get("v", 0) + 0.1 * g**2
  return g / (np.sqrt(state["v"]) + 1e-7)


@pytest.mark.parametrize(
  "kind, options, rule",
  [
    (optimizers.ALSOptimizerSGD, {"momentum": 0.9}, momentum),
    (optimizers.ALSOptimizerAdam, {}, adam),
    (optimizers.ALSOptimizerRMSProp, {}, rms_prop),
  ],
)
def test_a_specialisation_steps_as_if_nothing_were_scaled(kind, options, rule):
  config = kind(0.1, update_frequency=1, **options).get_config()
  optimizer, w = kind.from_config(config), weight([0.0] * 3, "float32")
  expected, state = np.zeros(3), {}
  for step, gradient in enumerate(arrays.normal(4, 3), 1):
    apply(optimizer, w, gradient * float(optimizer.loss_scaling_factor))
    expected -= 0.1 * rule(state, gradient.astype(np.float64), step)
  assert optimizer.loss_scaling_factor == 16
  np.testing.assert_allclose(w.numpy(), expected, 1e-4)


def fit_faintly(optimizer, how):
  """Fits y = 3 x in float16, through a path where gradients are tiny."""
  half = {"dtype": "float16"}
  with fixtures.strategy(2 if how == "pipelined" else 1).scope():
    model = keras.Sequential(
      [
        keras.Input((1,), **half),
        keras.layers.Dense(
          1, use_bias=False, kernel_initializer="zeros", **half
        ),
        keras.layers.Lambda(lambda x: x * 2.0**13, **half),
        keras.layers.Lambda(lambda x: tf.cast(x, tf.float32) / 2**13, **half),
      ]
    )
    group = 1 if how == "plain" else 4
    if how == "pipelined":
      model.set_pipeline_stage_assignment([0, 0, 1])
      model.set_pipelining_options(gradient_accumulation_steps_per_replica=4)
    else:
      model.set_gradient_accumulation_options(group)
    faint = lambda y, z: 2.0**-17 * (tf.cast(y, z.dtype) - z) ** 2  # noqa: E731
    model.compile(optimizer(2.0**15 / group), faint, steps_per_execution=4)
    x = np.ones((2 * 32 * group, 1), np.float16)
    model.fit(x, 3 * x, batch_size=2, verbose=0)
  return model.get_weights()[0].item(), model.optimizer


@pytest.mark.parametrize(
  "how",
  [
    "plain",
    pytest.param("accumulated", marks=marks.exhaustive),
    pytest.param("pipelined", marks=marks.exhaustive),
  ],
)
def test_float16_learns_with_it_and_not_with_its_first_scale(how):
  assert fit_faintly(keras.optimizers.SGD, how)[0] == 0

  def scaled(rate):
    return optimizers.ALSOptimizer(keras.optimizers.SGD(rate), 1, 1)

  learnt, optimizer = fit_faintly(scaled, how)
  assert learnt == pytest.approx(3, abs=0.05)
  assert optimizer.loss_scaling_factor == 16384


@pytest.mark.parametrize(
  "name", ["checkpoint", *(["a.weights.h5"] if KERAS_3 else [])]
)
def test_training_resumes_from_a_file(tmp_path, name):
  def make():
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile(optimizers.ALSOptimizerAdam(0.1, update_frequency=2), "mse")
    return model

  x, y = arrays.normal(8, 3), arrays.normal(8, 1, seed=1)
  with fixtures.strategy(1).scope():
    first, second = make(), make()
    first.fit(x, y, 2, shuffle=False, verbose=0)
    first.save_weights(str(tmp_path / name))
    second.load_weights(str(tmp_path / name))
    for model in (first, second):
      model.fit(x, y, 2, shuffle=False, verbose=0)
  assert second.optimizer.loss_scaling_factor == 4  # After 8 steps.
  np.testing.assert_array_equal(first.get_weights()[0], second.get_weights()[0])


def test_a_whole_model_is_saved_only_without_it(tmp_path):
  model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
  model.compile(scaler(), "mse")
  path = tmp_path / "model.h5"
  model.save(path, include_optimizer=False)
  with pytest.raises(TypeError, match="Use save_weights"):
    model.save(path)
  assert len(keras.models.load_model(path).weights) == 2
