import os

import pytest
from tensorflow import keras

from ipu_tensorflow_addons.cli import saved_models
from ipu_tensorflow_addons.compat import models
from ipu_tensorflow_addons.keras import layers


def saved(directory, *parts):
  model = keras.Sequential([keras.Input((5, 3)), *parts])
  for kind in models.formats(model):
    path = str(directory / f"my model.{kind}")
    model.save(path)
    yield path


def test_each_format_with_our_layers(tmp_path):
  for path in saved(tmp_path, layers.LSTM(4), keras.layers.Dense(2)):
    profile = saved_models.profile(path, 3, "bow", None)
    assert profile["layerFlops"] == [2 * 3 * 5 * 7 * 16, 2 * 3 * 4 * 2]


def test_code_in_a_file_does_not_run(tmp_path):
  sign = tmp_path / "it ran"
  code = eval(f"lambda x: (open({str(sign)!r}, 'w').close(), x)[1]")
  for path in saved(tmp_path, keras.layers.Lambda(code)):
    sign.unlink(missing_ok=True)
    if path.endswith("saved_model"):  # It has the graph that the code made.
      assert saved_models.profile(path, 1, "bow", None)["layerFlops"] == [0]
    else:
      with pytest.raises(ValueError, match=r"(?i)safely.*lambda"):
        saved_models.profile(path, 1, "bow", None)
    assert not sign.exists()


def test_an_unknown_layer_is_named(tmp_path):
  class Mine(keras.layers.Layer):
    def call(self, x):
      return x

  with pytest.raises(ValueError, match=r"Mine.*create_model_profile") as raised:
    saved_models.profile(next(saved(tmp_path, Mine())), 1, "bow", None)
  assert len(str(raised.value)) < 400

  x, path = keras.Input((3,)), str(tmp_path / "functional.keras")
  keras.Model(x, Mine()(x)).save(path)
  with pytest.raises(ValueError, match=r"Mine|Unknown layer"):
    saved_models.profile(path, 1, "bow", None)


def test_a_damaged_file_or_a_wrong_shape_gets_one_line(tmp_path):
  path = str(tmp_path / "model.keras")
  convolution = keras.layers.Conv1D(1, 3)
  keras.Sequential([keras.Input((None, 3)), convolution]).save(path)
  with pytest.raises(ValueError, match=r"^It cannot be traced[ -~]*$"):
    saved_models.profile(path, 1, "bow", [[1, 3]])
  os.truncate(path, 1000)
  with pytest.raises(ValueError, match=r"^[ -~]*(cut short|truncated)[ -~]*$"):
    saved_models.profile(path, 1, "bow", None)
