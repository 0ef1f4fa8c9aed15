"""TensorFlow checkpoints of models. On 2.6, this checks what is right."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures  # noqa: F401
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.testing import marks

keras = tf.keras
X = np.ones((2, 1), np.float32)


def node(**children):
  holder = tf.Module()
  for name, child in children.items():
    setattr(holder, name, child)
  return holder


def write_as_keras_2(path, *kernels, optimizer=None):
  """Writes Dense layers with the names that Keras 2 gives their parts."""
  layers = {
    f"layer_with_weights-{index}": node(kernel=tf.Variable([[kernel]]))
    for index, kernel in enumerate(kernels)
  }
  if optimizer:
    layers["optimizer"] = optimizer(layers["layer_with_weights-0"].kernel)
  return tf.train.Checkpoint(**layers).write(str(path))


def chain(length, has_input=True):
  layers = [
    keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    for _ in range(length)
  ]
  return keras.Sequential([keras.Input(1), *layers] if has_input else layers)


class Nested(keras.Model):
  def __init__(self):
    super().__init__()
    self.blocks = [keras.layers.Dense(2), {"last": keras.layers.Dense(1)}]
    self.scale = tf.Variable(np.random.uniform(1, 2), dtype=tf.float32)

  def call(self, x):
    return self.scale * self.blocks[1]["last"](self.blocks[0](x))


# Keras 2.6 refuses a Sequential model that is not built.
@pytest.mark.parametrize("has_input", [True, False] if KERAS_3 else [True])
def test_a_checkpoint_of_keras_2_gives_its_weights(tmp_path, has_input):
  model = chain(2, has_input)
  status = model.load_weights(write_as_keras_2(tmp_path / "c", 7.0, 3.0))
  assert model(X).numpy().tolist() == [[21], [21]]
  assert [w.item() for w in model.get_weights()] == [7, 3]
  status.assert_consumed()


def test_tensorflows_own_restore_gives_them_too(tmp_path):
  model = chain(1)
  tf.train.Checkpoint(model).restore(write_as_keras_2(tmp_path / "c", 7.0))
  assert model(X).numpy().tolist() == [[7], [7]]


def test_a_partial_match_is_not_silent(tmp_path):
  model, path = chain(2), write_as_keras_2(tmp_path / "c", 7.0)
  if KERAS_3:
    with pytest.raises(ValueError, match=r"kernel is not there.*skip_mismatch"):
      model.load_weights(path)
    assert not np.any(model.get_weights())
    with pytest.warns(UserWarning, match="kernel is not there"):
      status = model.load_weights(path, skip_mismatch=True)
  else:
    status = model.load_weights(path)
  assert [w.item() for w in model.get_weights()] == [7, 0]
  with pytest.raises(AssertionError):
    status.assert_existing_objects_matched()
  path = write_as_keras_2(tmp_path / "longer", 7.0, 3.0)
  if KERAS_3:
    with pytest.raises(ValueError, match=r"nothing takes .*weights-1/kernel"):
      chain(1).load_weights(path)
    with pytest.warns(UserWarning, match="nothing takes"):
      status = chain(1).load_weights(path, skip_mismatch=True)
  else:
    status = chain(1).load_weights(path)
  with pytest.raises(AssertionError):
    status.expect_partial().assert_consumed()


def test_other_shapes_and_names_are_refused(tmp_path):
  path = write_as_keras_2(tmp_path / "c", 7.0)
  wide = keras.Sequential([keras.Input(1), keras.layers.Dense(2, None, False)])
  with pytest.raises(ValueError, match=r"\(1, 2\)"):
    wide.load_weights(path)
  with pytest.raises(NotImplementedError, match="by_name"):
    chain(1).load_weights(path, by_name=True)
  with pytest.raises(tf.errors.NotFoundError):
    chain(1).load_weights(str(tmp_path / "absent"))


@pytest.mark.parametrize("compiles_first", [True, False])
def test_keras_2s_slots_are_restored(tmp_path, compiles_first):
  def with_a_velocity_of_2(kernel):
    # This optimizer has slots of the same name as Keras 2's SGD.
    optimizer = tf.compat.v1.train.MomentumOptimizer(0.0, 0.5)
    optimizer.apply_gradients([(tf.constant([[2.0]]), kernel)])
    return optimizer

  path = write_as_keras_2(tmp_path / "c", 7.0, optimizer=with_a_velocity_of_2)
  model = chain(1)
  steps = [
    lambda: model.compile(keras.optimizers.SGD(0.1, 0.5), "mse"),
    lambda: model.load_weights(path).expect_partial(),
  ]
  for step in steps if compiles_first else reversed(steps):
    step()
  model.train_on_batch(X, 7 * X)  # The gradient is 0.
  assert model.get_weights()[0].item() == 8


@marks.exhaustive
@pytest.mark.parametrize("is_built", [True, False])
def test_layers_in_containers_are_saved_and_train_on(tmp_path, is_built):
  model, copy, path = Nested(), Nested(), str(tmp_path / "c")
  model.compile(keras.optimizers.Adam(0.1), "mse")
  model.train_on_batch(X, 5 * X)
  model.save_weights(path)
  if is_built:
    copy(X)
  copy.load_weights(path)
  copy.compile(keras.optimizers.Adam(0.1), "mse")
  for each in (model, copy):
    each.train_on_batch(X, -X)
  np.testing.assert_allclose(copy(X), model(X), rtol=1e-6)


@marks.exhaustive
def test_layers_in_containers_are_saved_with_no_optimizer(
  tmp_path, monkeypatch
):
  monkeypatch.chdir(tmp_path)
  model, copy = Nested(), Nested()
  expected, _ = model(X), copy(X)
  model.save_weights("runs/c")
  copy.load_weights(tf.train.latest_checkpoint("runs"))
  np.testing.assert_array_equal(copy(X), expected)


def test_restored_statistics_take_effect(tmp_path):
  def normalizing():
    return keras.Sequential([keras.Input(1), keras.layers.Normalization()])

  model, copy = normalizing(), normalizing()
  model.layers[0].adapt(np.array([[2.0], [6.0]]))
  model.save_weights(str(tmp_path / "c"))
  copy.load_weights(str(tmp_path / "c"))
  np.testing.assert_allclose(copy(X), -1.5 * X)


def test_an_optimizer_beside_its_model_resumes_at_a_new_rate(tmp_path):
  def start():
    optimizer = keras.optimizers.Adam(0.1)
    return tf.train.Checkpoint(model=chain(1), optimizer=optimizer)

  def step(run):
    with tf.GradientTape() as tape:
      loss = tf.reduce_sum((run.model(X) - 1) ** 2)
    weights = run.model.trainable_weights
    run.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))

  first, resumed = start(), start()
  step(first)
  resumed.restore(first.save(str(tmp_path / "c")))
  for run in (first, resumed):
    run.optimizer.learning_rate.assign(0.5)
    step(run)
  np.testing.assert_array_equal(resumed.model(X), first.model(X))


def test_keras_2s_settings_reach_an_optimizer_inside_loss_scaling(tmp_path):
  def settings(kernel):
    step = tf.Variable(3, dtype=tf.int64)
    return node(iter=step, learning_rate=tf.Variable(0.25))

  model, inner = chain(1), keras.optimizers.SGD(0.0)
  model.compile(keras.mixed_precision.LossScaleOptimizer(inner), "mse")
  model.load_weights(write_as_keras_2(tmp_path / "c", 0.5, optimizer=settings))
  model.train_on_batch(X, X)  # The gradient is -1.
  assert (model.get_weights()[0].item(), inner.iterations.numpy()) == (0.75, 4)
