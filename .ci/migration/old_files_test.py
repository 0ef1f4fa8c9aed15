"""Files that TensorFlow 2.6 wrote, against what it computed from them."""

import shutil
import subprocess

import h5py
import keras
import numpy as np
import old_models
import pytest
from predictions import assert_computes, assert_resumes

from ipu_tensorflow_addons import migration
from ipu_tensorflow_addons.cli.plan import saved_models

each_package = pytest.mark.parametrize("package", ["ours", "graphcores"])
each_model = pytest.mark.parametrize(
  "make", old_models.MODELS, ids=lambda make: make.__name__
)


@each_package
@each_model
@pytest.mark.parametrize("file", ["model.h5", "saved_model"])
def test_a_model_loads_rewrites_and_trains_on(
  old_files, package, make, file, tmp_path
):
  folder = old_files / package / make.__name__
  model = migration.load_model(folder / file)
  for each in (model, migration.to_stock(model)):
    each.save(tmp_path / "copy.keras")
    assert_computes(
      keras.saving.load_model(tmp_path / "copy.keras"), folder, "predicted"
    )
  assert_resumes(model, folder)


@each_package
@pytest.mark.parametrize(
  "file",
  ["checkpoints", "checkpoints/last.index", "loop", "saved_model", "model.h5"],
)
def test_weights_and_their_optimizer_load_into_a_built_model(
  old_files, package, file
):
  folder = old_files / package / "tagger"
  model, _ = old_models.tagger(old_models.OURS)
  migration.load_weights(model, folder / file)
  assert_resumes(model, folder)


@pytest.mark.parametrize("file", ["checkpoints/last", "model.h5"])
def test_a_weight_that_is_left_over_on_either_side_is_named(old_files, file):
  path = old_files / "graphcores/tagger" / file
  parts = old_models.tagger(old_models.OURS)[0].layers
  start = keras.Input((5,), dtype="int32")
  with pytest.raises(ValueError, match=r"serial_dense\w*/kernel"):
    migration.load_weights(keras.Sequential([start, *parts[:-1]]), path)
  extra = keras.layers.Dense(1, name="extra")
  with pytest.raises(ValueError, match="extra/kernel"):
    migration.load_weights(keras.Sequential([start, *parts, extra]), path)


@pytest.mark.parametrize("name", ["checkpoint", "last"])
def test_the_file_that_notes_the_latest_hides_no_checkpoint(
  old_files, name, tmp_path
):
  folder = old_files / "ours/tagger"
  for file in (folder / "checkpoints").glob("last.*"):
    shutil.copy(file, tmp_path / file.name.replace("last", name))
  (tmp_path / "checkpoint").write_text(f'model_checkpoint_path: "{name}"')
  model, _ = old_models.tagger(old_models.OURS)
  migration.load_weights(model, tmp_path / "checkpoint")
  assert_computes(model, folder, "predicted")


def test_state_that_another_optimizer_cannot_take_is_named(old_files):
  model, _ = old_models.tagger(old_models.OURS)
  model.compile("sgd", "mse")
  with pytest.raises(ValueError, match=r"SGD takes the stored .*/m\."):
    migration.load_weights(model, old_files / "ours/tagger/checkpoints")


def test_graphcores_classes_are_told_from_keras(old_files):
  path = old_files / "graphcores/tagger/model.h5"
  for load in (migration.load_model, keras.saving.load_model):
    owners = [type(x).__module__[:3] for x in load(path, compile=False).layers]
    assert owners == ["ipu"] * 5 + ["ker"] * 2 + ["ipu"] * 2


def test_a_class_that_cannot_be_told_is_refused(old_files, tmp_path):
  path = shutil.copy(old_files / "graphcores/tagger/model.h5", tmp_path)
  with h5py.File(path, "a") as file:
    file.attrs["model_config"] = file.attrs["model_config"].replace(
      ', "ref": true', ""
    )
  with pytest.raises(ValueError, match="Cannot tell whether a Dropout"):
    migration.load_model(path)


@each_model
def test_the_planner_reads_both_formats_alike(old_files, make):
  folder = old_files / "graphcores" / make.__name__
  h5, saved = (
    saved_models.profile(str(folder / name), 2, "bow", None)
    for name in ("model.h5", "saved_model")
  )
  assert h5["layerFlops"] == saved["layerFlops"] and any(h5["layerFlops"])


WITH_AN_ADDED_LOSS = """
import tensorflow as tf
x = tf.keras.Input((2,))
y = tf.keras.layers.Dense(1, kernel_initializer="ones")(x)
model = tf.keras.Model(x, y)
model.add_loss(tf.reduce_mean(y))
model.compile("sgd", "mse")
model.save("model.h5")
model.save("saved_model", save_traces=False)
"""


def test_a_model_never_trains_without_its_added_loss(tensorflow_26, tmp_path):
  program = [tensorflow_26, "-c", WITH_AN_ADDED_LOSS]
  subprocess.run(program, cwd=tmp_path, check=True)
  x = np.ones((1, 2))
  for file in ("model.h5", "saved_model"):
    with pytest.warns(UserWarning, match="not compiled.*add_loss"):
      model = migration.load_model(tmp_path / file)
    np.testing.assert_array_equal(model(x), [[2]])
    with pytest.raises(ValueError, match="compile"):
      model.fit(x, x[:, :1])
