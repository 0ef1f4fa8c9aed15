"""Keras 2.6's ways to save and load. On 2.6, this checks what is right."""

import os

import h5py
import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures  # noqa: F401
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.testing import marks

keras = tf.keras
X = np.ones((2, 1), np.float32)


def scaling(factor, name="scale"):
  layer = keras.layers.Dense(1, use_bias=False, name=name)
  model = keras.Sequential([keras.Input(1), layer])
  model.set_weights([np.full((1, 1), factor)])
  model.compile(keras.optimizers.SGD(0.0), keras.losses.MeanSquaredError())
  return model


def factor_of(model):
  return model.get_weights()[0].item()


def test_signatures_are_kept_and_never_go_stale(tmp_path):
  model, path = scaling(3), str(tmp_path / "model")

  @tf.function(input_signature=[tf.TensorSpec([None, 1])])
  def doubled(x):
    return {"y": 2 * model(x)}

  model.save(path, signatures={"doubled": doubled})
  served = tf.saved_model.load(path)
  assert served.signatures["doubled"](x=tf.constant(X))["y"][0, 0] == 6
  assert factor_of(keras.models.load_model(path)) == 3

  scaling(5).save(path)
  served = tf.saved_model.load(path)
  outputs = served.signatures["serving_default"](tf.constant(X))
  assert tf.nest.flatten(outputs)[0][0, 0] == 5
  if KERAS_3:
    with pytest.raises(ValueError, match="cannot hold `signatures`"):
      model.save(path + ".h5", signatures=doubled)


@pytest.mark.parametrize("method", ["save", "save_weights"])
def test_save_format_chooses_hdf5(tmp_path, method):
  path, copy = str(tmp_path / "model"), scaling(0)
  getattr(scaling(3), method)(path, save_format="h5")
  assert h5py.is_hdf5(path)
  copy.load_weights(path)
  assert factor_of(copy) == 3


@pytest.mark.parametrize("name", ["model", "model.h5"])
def test_the_optimizer_can_be_left_out(tmp_path, name):
  model, path = scaling(3), str(tmp_path / name)
  if KERAS_3:  # In 2.6's order, which later releases of Keras 2 changed.
    model.save(path, True, False)
  else:
    model.save(path, include_optimizer=False)
  loaded = keras.models.load_model(path)
  assert getattr(loaded, "optimizer", None) is None
  assert factor_of(loaded) == 3 and model.optimizer is not None


@marks.exhaustive
@pytest.mark.parametrize("name", ["model", "model.h5", "model.keras"])
@pytest.mark.parametrize("method", ["save", "save_weights"])
def test_overwrite_is_heeded(tmp_path, monkeypatch, method, name):
  monkeypatch.setattr("builtins.input", lambda prompt: "n")
  path, copy = str(tmp_path / name), scaling(0)
  getattr(scaling(3), method)(path)
  getattr(scaling(5), method)(path, overwrite=False)
  copy.load_weights(path)
  assert factor_of(copy) == 3


@pytest.mark.parametrize("name", ["model", "model.h5", "model.keras"])
def test_a_failed_save_keeps_the_old_file(tmp_path, name):
  class Unsavable(keras.layers.Layer):
    def get_config(self):
      raise RuntimeError("No config.")

  path = str(tmp_path / name)
  scaling(3).save(path)
  with pytest.raises(RuntimeError, match="No config"):
    keras.Sequential([keras.Input(1), Unsavable()]).save(path)
  if KERAS_3:  # Keras 2 itself spoils it.
    assert factor_of(keras.models.load_model(path)) == 3
  assert len(os.listdir(tmp_path)) == 1


def test_hdf5_weights_load_by_name_and_leave_the_optimizer(tmp_path):
  model, copy, path = scaling(3), scaling(0), str(tmp_path / "w.h5")
  model.train_on_batch(X, X)
  model.save_weights(path)
  copy.optimizer.learning_rate = 0.5
  copy.load_weights(path, by_name=True)
  assert (factor_of(copy), copy.optimizer.learning_rate.numpy()) == (3, 0.5)
  if KERAS_3:
    with pytest.raises(ValueError, match="nothing would load"):
      scaling(0, "other").load_weights(path, True)


def test_an_hdf5_file_keeps_several_axes(tmp_path):
  softmax = keras.layers.Softmax(axis=[1, 2])
  keras.Sequential([keras.Input((2, 2)), softmax]).save(tmp_path / "m.h5")
  loaded = keras.models.load_model(tmp_path / "m.h5")
  np.testing.assert_allclose(loaded(np.ones((1, 2, 2))), 0.25, rtol=1e-6)


@marks.exhaustive
@pytest.mark.parametrize("only_weights", [False, True])
@pytest.mark.parametrize("name", ["saved", "saved.h5"])
def test_checkpoints_take_any_path(tmp_path, name, only_weights):
  model, path = scaling(3), str(tmp_path / name)
  callback = keras.callbacks.ModelCheckpoint(
    path, save_weights_only=only_weights
  )
  model.fit(X, X, callbacks=[callback], verbose=0, workers=1)
  copy = scaling(0) if only_weights else keras.models.load_model(path)
  if only_weights:
    copy.load_weights(path)
  np.testing.assert_array_equal(copy(X), model(X))
