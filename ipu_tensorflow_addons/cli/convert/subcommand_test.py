"""`ipu-addons convert`, on files of Keras 3's. CI also tries Keras 2.6's."""

import json

import numpy as np
import pytest
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.cli import main
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.keras import layers, optimizers
from ipu_tensorflow_addons.testing import marks

if KERAS_3:
  from ipu_tensorflow_addons.cli.convert import conversion, proof, runtimes
  from ipu_tensorflow_addons.compat.keras2 import changes

needs_keras_3 = pytest.mark.skipif(not KERAS_3, reason="It needs Keras 3.")
X = np.random.default_rng(0).normal(size=(4, 3, 4)).astype("float32")

SUBCLASS = """
import tensorflow as tf
from ipu_tensorflow_addons.keras import layers

class Reader(tf.keras.Model):
  def __init__(self, **kwargs):
    super().__init__(**kwargs)
    self.parts = [layers.GRU(2), tf.keras.layers.Dense(1)]

  def call(self, x):
    return self.parts[1](self.parts[0](x))

if __name__ == "__main__":
  raise SystemExit("It must not train.")
"""


@pytest.fixture
def old(tmp_path, monkeypatch):
  monkeypatch.chdir(tmp_path)
  inner = keras.Sequential(
    [keras.Input((3, 4)), layers.GRU(2, "tanh", "hard_sigmoid", name="gru")],
    name="inner",
  )
  model = keras.Sequential(
    [
      keras.Input((3, 4), name="x"),
      layers.GroupNorm(2),
      inner,
      keras.layers.Dense(1),
    ]
  )
  model.compile(optimizers.SGDIpuOptimizer(0.1, 0.9), "mse")
  model.train_on_batch(X, np.ones(4))
  model.save("my model.keras")
  return model


@pytest.fixture
def convert(old, tmp_path, monkeypatch):
  """Converts to stock Keras in this process."""
  monkeypatch.setattr(
    proof.isolation.Worker, "call", lambda *args: runtimes.run(args[-1])
  )
  request = {
    "old": "my model.keras",
    "format": "keras",
    "stock": True,
    "keep": [],
    "hand_on_masks": False,
    "source": None,
    "sample": None,
    "scratch": str(tmp_path),
  }
  return lambda **changes: conversion.convert({**request, **changes})


@needs_keras_3
@marks.exhaustive
def test_a_stock_copy_trains_on_as_the_old_model_does(old, capsys):
  main.main(
    ["convert", "my model.keras", "new/Model.KERAS", "--stock", "--json"]
  )
  report = json.loads(capsys.readouterr().out)
  assert report["optimizer"] == "Keras's SGD, at step 1."
  assert report["layers"][1]["name"] == "inner/gru"
  assert report["layers"][1]["became"] == "Keras's GRU"
  from ipu_tensorflow_addons import migration

  new = migration.load_model("new/Model.KERAS")
  for model in (old, new):
    model.train_on_batch(X, np.ones(4))
  np.testing.assert_allclose(new(X), old(X), 1e-4)


@needs_keras_3
@marks.exhaustive
def test_a_saved_model_infers_whatever_its_layers_do_by_default(convert):
  rotation = keras.layers.RandomRotation(0.3)
  keras.Sequential([keras.Input((4, 4, 1)), rotation]).save("images.keras")
  path, _ = convert(old="images.keras", format="saved_model", stock=False)
  loaded, images = tf.saved_model.load(path), X.reshape(3, 4, 4, 1)
  np.testing.assert_array_equal(loaded.serve(images), images)


@needs_keras_3
@marks.exhaustive
def test_a_difference_names_its_layer(convert, monkeypatch):
  monkeypatch.setattr(changes, "hard_sigmoid", lambda _: "hard_sigmoid")
  with pytest.raises(
    ValueError, match=r"differs by.*differs is inner/gru \(PopnnGRU\)"
  ):
    convert()


@needs_keras_3
@pytest.mark.parametrize(
  "arrays, message",
  [
    ({"a": X, "b": X}, r"inputs are \['x'\], but the sample has \['a', 'b'\]"),
    ({"x": X[:, :2]}, r"is \(None, 3, 4\), but the sample's is \(4, 2, 4\)"),
    ({"x": X * np.nan}, "never finite"),
    ({"x": np.array([print])}, "holds no arrays of numbers"),
  ],
)
def test_a_bad_sample_gets_one_message(convert, arrays, message):
  np.savez("sample.npz", **arrays)
  with pytest.raises(ValueError, match=message):
    convert(sample="sample.npz", stock=False)


@needs_keras_3
def test_code_in_a_file_does_not_run(convert, tmp_path):
  code = eval("lambda x: (open('it ran', 'w').close(), x)[1]")
  keras.Sequential([keras.Input((2,)), keras.layers.Lambda(code)]).save(
    "code.keras"
  )
  (tmp_path / "it ran").unlink()
  with pytest.raises(
    ValueError, match=r"lambda\. Build the model with --model"
  ):
    convert(old="code.keras")
  assert not (tmp_path / "it ran").exists()


@needs_keras_3
@marks.exhaustive
def test_a_subclassed_model_comes_from_the_users_code(tmp_path, monkeypatch):
  monkeypatch.chdir(tmp_path)
  (tmp_path / "my code.py").write_text(SUBCLASS, encoding="utf-8-sig")
  namespace = {"__name__": "code"}
  exec(SUBCLASS, namespace)
  model = namespace["Reader"]()
  expected = model(X)
  model.save_weights("old.weights.h5")
  np.savez("sample.npz", X)
  options = ["--model", "my code.py:Reader", "--sample", "sample.npz"]
  main.main(["convert", "old.weights.h5", "new", *options])
  served = keras.layers.TFSMLayer("new")(X)
  np.testing.assert_allclose(served, expected, 1e-4, 1e-6)
  with pytest.raises(SystemExit, match="subclassed model"):
    main.main(["convert", "old.weights.h5", "new.keras", "--stock", *options])
  assert {path.name for path in tmp_path.glob("*new*")} == {"new"}


@pytest.mark.parametrize(
  "arguments, message",
  [
    ("missing.h5 new.keras", "There is no file or checkpoint"),
    ("old/m.keras link.keras", "is, or is inside, old/m.keras"),
    ("old old/new.keras", "is, or is inside, old"),
    ("old/m.keras old", "old is in use"),
    ("old/m.keras new.keras --sample missing.npz", "There is no file"),
    ("old/m.keras new.h5", "^2$"),
    ("old/m.keras new.keras --keep x", "^2$"),
    ("old/m.keras new.keras --model code.py", "^2$"),
  ],
)
def test_bad_paths_lose_nothing(tmp_path, monkeypatch, arguments, message):
  monkeypatch.chdir(tmp_path)
  (tmp_path / "old").mkdir()
  (tmp_path / "old/m.keras").write_text("a model")
  (tmp_path / "link.keras").symlink_to("old/m.keras")
  with pytest.raises(SystemExit, match=message):
    main.main(["convert", *arguments.split()])
  assert (tmp_path / "old/m.keras").read_text() == "a model"
  assert len(list(tmp_path.rglob("*"))) == 3
