"""Resuming training as programs for 2.6 do, on either Keras."""

import h5py
import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.keras import optimizers
from ipu_tensorflow_addons.testing import arrays, marks

keras = tf.keras
X, Y = arrays.normal(4, 3), arrays.normal(4, 3, seed=1)
needs_keras_3 = pytest.mark.skipif(not KERAS_3, reason="rewrites its file")


def train(model, steps=2):
  model.run_eagerly = True
  for _ in range(steps):
    model.train_on_batch(X, Y)
  return np.concatenate([weight.ravel() for weight in model.get_weights()])


def new_model(optimizer):
  dense = [keras.layers.Dense(3) for _ in range(2)]
  model = keras.Sequential([keras.Input((3,)), *dense])
  model.compile(optimizer, keras.losses.MeanSquaredError())
  return model


@pytest.mark.parametrize("steps", [0, 2])
@pytest.mark.parametrize(
  "make",
  [
    lambda: keras.optimizers.Adam(0.1, decay=0.5),
    lambda: keras.mixed_precision.LossScaleOptimizer(
      keras.optimizers.SGD(0.1, momentum=0.5), dynamic=False, initial_scale=4
    ),
  ],
)
def test_resuming_from_h5(make, steps, tmp_path):
  model, path = new_model(make()), str(tmp_path / "a.h5")
  train(model, steps)
  model.save(path)
  np.testing.assert_array_equal(
    train(keras.models.load_model(path)), train(model)
  )


@marks.exhaustive
def test_resuming_from_a_directory_on_an_ipu(tmp_path):
  def fit(model):
    model.fit(X, Y, batch_size=2, shuffle=False, verbose=0)
    return model.get_weights()[0]

  with fixtures.strategy().scope():
    model = new_model(optimizers.AdamIpuOptimizer(0.1, m_dtype=tf.float16))
    fit(model)
    model.save(str(tmp_path))
    copy = keras.models.load_model(str(tmp_path))
  np.testing.assert_array_equal(fit(copy), fit(model))


def save_as_keras_2_does(model, path, slots):
  """Saves the step, and then each kind of slot for all the weights."""
  model.save(path)
  named = {"Adam/iter:0": model.optimizer.iterations}
  for name, variables in slots.items():
    for weight, variable in zip(model.weights, variables):
      named[f"Adam/{weight.path}/{name}:0"] = variable
  with h5py.File(path, "a") as file:
    del file["optimizer_weights"]
    group = file.create_group("optimizer_weights")
    group.attrs["weight_names"] = list(named)
    for name, variable in named.items():
      group[name] = variable.numpy()


@needs_keras_3
def test_resuming_from_the_order_of_keras_2(tmp_path):
  model, path = new_model(keras.optimizers.Adam(0.1)), str(tmp_path / "a.h5")
  train(model)
  m, v = model.optimizer._momentums, model.optimizer._velocities
  save_as_keras_2_does(model, path, {"m": m})
  with pytest.raises(ValueError, match="Adam cannot train on"):
    train(keras.models.load_model(path))
  save_as_keras_2_does(model, path, {"m": m, "v": v})
  np.testing.assert_array_equal(
    train(keras.models.load_model(path)), train(model)
  )


def test_fit_calls_an_optimizers_own_minimize_or_refuses():
  class Idle(keras.optimizers.SGD):
    def minimize(self, loss, var_list, tape):
      return super().minimize(loss, var_list, tf.zeros_like(loss), tape=tape)

  model = new_model(Idle())
  if KERAS_3:
    with pytest.raises(NotImplementedError, match="Idle overrides `minimize`"):
      train(model)
  else:
    np.testing.assert_array_equal(train(model, 0), train(model))


@pytest.mark.skipif(not KERAS_3, reason="Keras 2.6 has no `use_ema`.")
def test_a_frozen_layer_keeps_its_average(tmp_path):
  def new_model():
    dense = [keras.layers.Dense(1) for _ in range(2)]
    return keras.Sequential([keras.Input((1,)), *dense])

  def new_optimizer():
    return keras.optimizers.Adam(
      0.1, use_ema=True, ema_momentum=0.5, ema_overwrite_frequency=4
    )

  first, second, x = new_model(), new_model(), np.ones((2, 1), "float32")
  first.compile(new_optimizer(), "mse")
  for _ in range(3):
    first.train_on_batch(x, 9 * x)
  for model, optimizer in ((first, first.optimizer), (second, new_optimizer())):
    model.layers[0].trainable = False
    model.compile(optimizer, "mse")
  first.save_weights(str(tmp_path / "checkpoint"))
  second.load_weights(str(tmp_path / "checkpoint"))
  assert len(second.optimizer.variables) == len(first.optimizer.variables)
  for model in (first, second):
    model.train_on_batch(x, 9 * x)
  np.testing.assert_allclose(second(x), first(x), 1e-6)
