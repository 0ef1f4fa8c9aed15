"""From every format, training goes on as if it had not stopped."""

import inspect
import shutil

import h5py
import numpy as np
import pytest
import tensorflow as tf

from conformance import suites, table, users_optimizer
from ipu_tensorflow_addons._support import isolation
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.compat.saving import late_keras2, optimizer_slots
from ipu_tensorflow_addons.keras import optimizers
from ipu_tensorflow_addons.testing import arrays, marks

keras = tf.keras
X, Y = arrays.normal(4, 3), arrays.normal(4, 3, seed=1)

# Inside a loss scaler, Keras 2.13 to 2.15 miss a user's registered class.
USERS_CLASSES = {"HeavyBall": users_optimizer.HeavyBall}
HAS_STORES = KERAS_3 or late_keras2.IN_USE
# The first are read by `load_model`, and the others into a new model.
WHOLE = ["a.h5", *["a.keras"] * HAS_STORES, *["directory"] * (not KERAS_3)]
PARTS = ["checkpoint", *["a.weights.h5"] * HAS_STORES]
every_format = pytest.mark.parametrize("name", WHOLE + PARTS)
every_optimizer = suites.each(
  "case", table.OPTIMIZERS, quick=["AdamIpuOptimizer"]
)
needs_stores = pytest.mark.skipif(not HAS_STORES, reason="no .keras files")


def compiled(model, rule):
  # A first trace takes longer than these few steps.
  model.compile(rule, keras.losses.MeanSquaredError(), run_eagerly=True)
  return model


def new_model(rule):
  # The layers' weights have the same shapes, so a mix-up cannot go unseen.
  dense = [keras.layers.Dense(3, activation="tanh") for _ in range(2)]
  return compiled(keras.Sequential([keras.Input((3,)), *dense]), rule)


def train(model, steps=2):
  for _ in range(steps):
    model.train_on_batch(X, Y)
  return np.concatenate([weight.ravel() for weight in model.get_weights()])


def reloaded(model, path, make):
  """Saves the model, loads it, and then removes the file."""
  path.parent.mkdir(exist_ok=True)
  if path.name in WHOLE:
    model.save(str(path))
    copy = keras.models.load_model(str(path), USERS_CLASSES)
    copy.run_eagerly = True
  else:
    copy = new_model(make())
    for layer, original in zip(copy.layers, model.layers):
      layer.trainable = original.trainable
    compiled(copy, copy.optimizer)
    if path.name == "checkpoint":
      tf.train.Checkpoint(model=model).write(str(path))
      tf.train.Checkpoint(model=copy).read(str(path)).expect_partial()
      return copy  # TensorFlow reads a variable when it is made.
    model.save_weights(str(path))
    copy.load_weights(str(path))
  shutil.rmtree(path.parent)
  return copy


def assert_resumes(model, path, make):
  copy = reloaded(model, path, make)
  np.testing.assert_allclose(train(copy), train(model), atol=1e-7)
  return copy


def with_slots_of(case, dtype):
  names = inspect.signature(case.cls).parameters
  return case.make(**{name: dtype for name in names if name.endswith("_dtype")})


@marks.exhaustive
@every_optimizer
@every_format
def test_with_slots_of_another_dtype_and_loss_scaling(case, name, tmp_path):
  def make():
    return keras.mixed_precision.LossScaleOptimizer(
      with_slots_of(case, tf.float16), initial_scale=4.0, dynamic_growth_steps=2
    )

  def scale(rule):
    return float((rule.dynamic_scale if KERAS_3 else rule.loss_scale).numpy())

  model = new_model(make())
  train(model, 3)
  copy = reloaded(model, tmp_path / "files" / name, make)
  np.testing.assert_allclose(train(copy, 1), train(model, 1), atol=1e-7)
  assert scale(copy.optimizer) == scale(model.optimizer) == 16


@marks.exhaustive
@every_optimizer
@every_format
def test_after_a_layer_is_frozen(case, name, tmp_path):
  model = new_model(case.make())
  train(model)
  model.layers[0].trainable = False
  compiled(model, model.optimizer)
  copy = assert_resumes(model, tmp_path / "files" / name, case.make)
  for each in (model, copy):
    each.layers[0].trainable = True
    compiled(each, each.optimizer)
  np.testing.assert_allclose(train(copy), train(model), atol=1e-7)


@marks.exhaustive
@every_format
def test_after_one_layer_is_frozen_and_another_thawed(name, tmp_path):
  def make():
    return optimizers.AdamIpuOptimizer(0.1, m_dtype=tf.bfloat16)

  model = new_model(make())
  for frozen in (0, 1):
    for index, layer in enumerate(model.layers):
      layer.trainable = index != frozen
    compiled(model, model.optimizer)
    train(model, 2 - 2 * frozen)
  assert_resumes(model, tmp_path / "files" / name, make)


@marks.exhaustive
@every_format
@pytest.mark.parametrize("steps", [0, 2])
def test_a_changed_rate_through_two_files(name, steps, tmp_path):
  make = optimizers.AdamIpuOptimizer
  model = new_model(make())
  train(model, steps)
  model.optimizer.learning_rate.assign(0.25)
  between = reloaded(model, tmp_path / "first" / name, make)
  copy = reloaded(between, tmp_path / "second" / WHOLE[0], make)
  np.testing.assert_allclose(train(copy), train(model), atol=1e-7)


@marks.exhaustive
@pytest.mark.skipif(not KERAS_3, reason="settings of Keras 3")
@every_format
def test_in_the_middle_of_an_accumulation_with_averages(name, tmp_path):
  def make():
    return optimizers.AdamIpuOptimizer(
      0.1,
      gradient_accumulation_steps=2,
      use_ema=True,
      ema_momentum=0.5,
      ema_overwrite_frequency=3,
    )

  model = new_model(make())
  train(model, 3)
  assert_resumes(model, tmp_path / "files" / name, make)


@pytest.mark.parametrize("name", WHOLE)
def test_lambs_patterns_still_match_layers(name, tmp_path):
  model = new_model("sgd")
  pattern = [f"{model.layers[0].name}/kernel"]
  rule = optimizers.LAMBIpuOptimizer(0.1, exclude_from_layer_adaptation=pattern)
  train(compiled(model, rule))
  assert_resumes(model, tmp_path / "files" / name, None)


@needs_stores
@pytest.mark.parametrize("steps", [0, 2])
def test_going_back_to_earlier_weights(steps, tmp_path):
  model, path = new_model(optimizers.AdamIpuOptimizer()), tmp_path / PARTS[1]
  train(model, steps)
  model.test_on_batch(X, Y)  # Makes the metrics, which are saved too.
  model.save_weights(str(path))
  expected = train(model)
  model.load_weights(str(path))
  np.testing.assert_array_equal(train(model), expected)


def test_a_loss_scaler_passes_weights_on():
  model, copy = (
    new_model(
      keras.mixed_precision.LossScaleOptimizer(optimizers.AdamIpuOptimizer())
    )
    for _ in range(2)
  )
  train(model, 3)
  train(copy, 1)
  variables = model.optimizer.variables if KERAS_3 else model.optimizer.weights
  copy.optimizer.set_weights([variable.numpy() for variable in variables])
  copy.set_weights(model.get_weights())
  np.testing.assert_array_equal(train(copy), train(model))


@needs_stores
def test_a_model_with_two_optimizers(tmp_path):
  def new_pair():
    model = new_model(optimizers.AdamIpuOptimizer())
    model.second = optimizers.LAMBIpuOptimizer(0.1)
    return model

  def step(model):
    for rule, layer in zip((model.optimizer, model.second), model.layers):
      rule.apply_gradients([(tf.cos(w), w) for w in layer.weights])
    return train(model, 0)

  model, copy = new_pair(), new_pair()
  step(model)
  model.save_weights(str(tmp_path / PARTS[1]))
  copy.load_weights(str(tmp_path / PARTS[1]))
  assert len(copy.second.weights) == len(model.second.weights)
  np.testing.assert_array_equal(step(copy), step(model))


@needs_stores
@pytest.mark.parametrize("other", ["adam", optimizers.LAMBIpuOptimizer])
def test_another_optimizers_weights_are_for_fine_tuning(other, tmp_path):
  source = new_model(other() if callable(other) else other)
  train(source)
  source.save_weights(str(tmp_path / PARTS[1]))
  loaded, twin = (new_model(optimizers.AdamIpuOptimizer(0.1)) for _ in range(2))
  with pytest.warns(UserWarning, match="another optimizer"):
    loaded.load_weights(str(tmp_path / PARTS[1]))
  twin.set_weights(source.get_weights())
  np.testing.assert_array_equal(train(loaded), train(twin))


@needs_stores
@pytest.mark.parametrize("frozen", [False, True])
def test_a_file_that_has_no_layout(frozen, tmp_path):
  model, copy = (new_model(optimizers.AdamIpuOptimizer(0.1)) for _ in range(2))
  train(model)
  for each in (model, copy):
    each.layers[0].trainable = not frozen
    compiled(each, each.optimizer)
  model.save_weights(str(tmp_path / PARTS[1]))
  with h5py.File(tmp_path / PARTS[1], "a") as file:
    del file["optimizer/vars/layout"]
  copy.load_weights(str(tmp_path / PARTS[1]))
  np.testing.assert_array_equal(train(copy), train(model))


@marks.exhaustive
def test_a_state_that_does_not_fit_allows_only_inference(tmp_path):
  model, path = new_model(optimizers.AdamIpuOptimizer()), str(tmp_path / "a.h5")
  train(model)
  model.save(path)
  with h5py.File(path, "a") as file:
    group = file["optimizer_weights"]
    last = group.attrs["weight_names"][-1]
    del group[last]
    group[last] = np.zeros(7)
  copy = keras.models.load_model(path)
  np.testing.assert_array_equal(copy(X), model(X))
  with pytest.raises(ValueError, match=r"cannot train on.*tf.train.Checkpoint"):
    train(copy)
  assert np.isfinite(train(compiled(copy, optimizers.AdamIpuOptimizer()))).all()


@pytest.fixture(scope="module")
def plain_tensorflow():
  """Runs Python in a process that has not imported this package's classes."""
  with isolation.Worker(600) as process:
    process.call("builtins", "exec", "import keras", {})  # It revives slots.
    yield lambda code: process.call("builtins", "eval", code, {})


@marks.exhaustive
@every_optimizer
def test_a_saved_model_with_slots_of_another_dtype(
  case, tmp_path, plain_tensorflow
):
  def new_state():
    rule = with_slots_of(case, tf.float16)
    state = tf.train.Checkpoint(weight=tf.Variable(X), optimizer=rule)

    def step():
      rule.apply_gradients([(tf.sin(state.weight), state.weight)])
      return tf.identity(state.weight)

    state.step = tf.function(step, input_signature=[])
    return state

  state, new, used = (new_state() for _ in range(3))
  for each in (state, state, used):
    each.step()
  tf.saved_model.save(state, str(tmp_path))
  expected = state.step().numpy()
  load = f"__import__('tensorflow').saved_model.load({str(tmp_path)!r})"
  stepped = f"(lambda state: state.step().numpy().tolist())({load})"
  np.testing.assert_allclose(plain_tensorflow(stepped), expected, atol=1e-7)
  for each in (new, used):
    each.read(str(tmp_path / "variables" / "variables")).expect_partial()
    np.testing.assert_allclose(each.step(), expected, atol=1e-7)


@marks.exhaustive
@pytest.mark.parametrize("as_slots", [False, True])
def test_a_saved_keras_model_with_slots_of_another_dtype(
  as_slots, tmp_path, monkeypatch
):
  if as_slots:  # As Graphcore's package saves them.
    monkeypatch.setattr(
      optimizer_slots.WithAnySlots, "_unusual_slots", lambda _: []
    )
  model = new_model(optimizers.AdamIpuOptimizer(m_dtype=tf.float16))
  train(model)
  model(X)
  tf.saved_model.save(model, str(tmp_path))
  loaded = tf.saved_model.load(str(tmp_path))
  (outputs,) = loaded.signatures["serving_default"](tf.constant(X)).values()
  np.testing.assert_allclose(outputs, model(X), atol=1e-6)
  if not KERAS_3:
    assert_resumes(model, tmp_path / "files" / "directory", None)


@pytest.mark.skipif(not KERAS_3, reason="Keras 2 lacks these options.")
@pytest.mark.parametrize(
  "options",
  [
    {"use_ema": True, "ema_momentum": 0.5, "ema_overwrite_frequency": 2},
    {"gradient_accumulation_steps": 2},
  ],
)
def test_a_checkpoint_of_keras_3s_own_state_after_freezing(options, tmp_path):
  def make():
    return optimizers.AdamIpuOptimizer(0.05, **options)

  model = new_model(make())
  train(model, 3)
  model.layers[0].trainable = False
  compiled(model, model.optimizer)
  assert_resumes(model, tmp_path / "files" / "checkpoint", make)


@every_optimizer
def test_a_schedule_as_keras_2_writes_it(case):
  arguments = {"initial_learning_rate": 4, "decay_steps": 1, "decay_rate": 0.5}
  rate = {"class_name": "ExponentialDecay", "config": arguments}
  config = {**case.make().get_config(), "learning_rate": rate}
  written = case.cls.from_config(config).get_config()["learning_rate"]
  assert written["class_name"] == "ExponentialDecay"
  assert arguments.items() <= written["config"].items()
