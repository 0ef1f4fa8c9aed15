"""Keras 2's weights are refused, until the user says what they mean."""

import copy
import functools
import os
import subprocess
import sys

import keras
import numpy as np
import old_masks
import old_models
import pytest
import tensorflow as tf
from checkout import ROOT
from predictions import assert_computes

from ipu_tensorflow_addons import migration

PATH = os.pathsep.join([str(ROOT), os.path.dirname(__file__)])
ENVIRONMENT = {**os.environ, "PYTHONPATH": PATH}


@pytest.mark.parametrize("file", ["checkpoints", "weights.h5", "model.h5"])
def test_layers_that_graphcores_would_not_match_are_refused(old_files, file):
  folder = old_files / "graphcores/masked"
  model, _ = old_models.masked(old_models.OURS)
  with pytest.raises(ValueError, match=r"got past dropout\w*, layer_norm"):
    migration.load_weights(model, folder / file)
  ours = old_files / "ours/masked"
  migration.load_weights(model, ours / file, hand_on_masks=file != "model.h5")
  assert_computes(model, ours, "predicted")

  def as_advised(cls):
    return lambda *args: lambda x: cls(*args)(keras.layers.ZeroPadding1D(0)(x))

  ipu = copy.copy(old_models.OURS)
  ipu.Dropout = as_advised(ipu.Dropout)
  ipu.LayerNormalization = as_advised(ipu.LayerNormalization)
  model, _ = old_models.masked(ipu)
  migration.load_weights(model, folder / file)
  assert_computes(model, folder, "predicted")


def _load(old_files, name, file="checkpoints", package="graphcores", **options):
  """Returns a model of `old_masks`, once it has loaded its weights."""
  model, _ = getattr(old_masks, name)(old_models.OURS)
  model(old_models.IDS)
  migration.load_weights(model, old_files / package / name / file, **options)
  return model


@pytest.mark.parametrize("file", ["checkpoints", "weights.h5"])
@pytest.mark.parametrize("name", ["own_source", "argument", "in_a_block"])
def test_a_mask_from_any_source_is_a_doubt(old_files, name, file):
  with pytest.raises(ValueError, match="got past"):
    _load(old_files, name, file)(old_models.IDS)
  model = _load(old_files, name, file, "ours", hand_on_masks=True)
  assert_computes(model, old_files / "ours" / name, "predicted")


@pytest.mark.parametrize("file", ["checkpoints", "weights.h5"])
def test_a_mask_that_only_a_call_shows_is_refused_then(old_files, file):
  model, _ = old_masks.in_code(old_models.OURS)
  traced = tf.function(model)
  traced(old_models.IDS)
  folder = old_files / "ours/in_code"
  migration.load_weights(model, folder / file)
  for call in (model, traced, functools.partial(model.predict, verbose=0)):
    with pytest.raises(ValueError, match="got past dropout"):
      call(old_models.IDS)
  migration.load_weights(model, folder / file, hand_on_masks=True)
  assert_computes(model, folder, "predicted")


@pytest.mark.parametrize("file", ["new.weights.h5", "new", None])
def test_the_doubt_goes_with_the_weights(old_files, file, tmp_path):
  first, second, fresh = (old_masks.in_code(old_models.OURS)[0] for _ in "abc")
  folder = old_files / "ours/in_code"
  migration.load_weights(first, folder / "checkpoints")
  first.save_weights(tmp_path / "new.weights.h5")
  tf.train.Checkpoint(first).write(tmp_path / "new")
  if file:
    migration.load_weights(second, tmp_path / file)
  else:
    second.set_weights(first.get_weights())
  with pytest.raises(ValueError, match="got past dropout"):
    second(old_models.IDS)
  migration.load_weights(second, tmp_path / "new", hand_on_masks=True)
  assert_computes(second, folder, "predicted")
  fresh.save_weights(tmp_path / "fresh.weights.h5")
  first.load_weights(tmp_path / "fresh.weights.h5")
  np.testing.assert_array_equal(first(old_models.IDS), fresh(old_models.IDS))


def test_convert_gives_the_way_through_such_a_mask(old_files, tmp_path):
  (tmp_path / "build.py").write_text(
    "import old_masks, old_models\n"
    "def build(): return old_masks.in_code(old_models.OURS)[0]\n"
  )
  folder = old_files / "ours/in_code"
  command = [sys.executable, "-m", "ipu_tensorflow_addons", "convert"]
  command += [folder / "checkpoints", "new", "--model", "build.py:build"]
  result = subprocess.run(
    [*command, "--sample", folder / "inputs.npz"],
    cwd=tmp_path,
    env=ENVIRONMENT,
    capture_output=True,
    text=True,
    check=False,
  )
  assert "right, pass --hand-on-masks." in result.stderr


@pytest.mark.parametrize(
  ("package", "name"),
  [("graphcores", "pooled"), ("ours", "our_mask"), ("ours", "classifier")],
)
def test_a_mask_that_has_ended_or_is_ours_is_no_doubt(old_files, package, name):
  model = _load(old_files, name, package=package)
  assert_computes(model, old_files / package / name, "predicted")


@pytest.mark.parametrize("file", ["model.h5", "saved_model"])
def test_load_model_minds_the_masks_of_the_users_classes(old_files, file):
  classes = {
    "Block": old_masks.block_class(old_models.OURS),
    "Words": old_masks.Words,
  }
  for name in ("graphcores/own_source", "ours/own_source", "graphcores/pooled"):
    model = migration.load_model(old_files / name / file, classes)
    assert_computes(model, old_files / name, "predicted")
  with pytest.raises(ValueError, match="got past layer_norm"):
    path = old_files / "graphcores/in_a_block" / file
    migration.load_model(path, classes)(old_models.IDS)


def test_a_default_that_cannot_be_told_is_refused(old_files):
  model, _ = old_models.video(old_models.OURS)
  with pytest.raises(ValueError, match=r"default for .*recurrent_activation"):
    migration.load_weights(model, old_files / "ours/video/checkpoints")


UNDER_RUN = """
import os, sys, pytest, numpy as np, tensorflow as tf, old_models as m
from tensorflow.python import ipu
def check(model, name):
  (inputs,), (expected,) = (
    np.load(f"{sys.argv[1]}/{name}/{x}.npz").values()
    for x in ("inputs", "predicted")
  )
  np.testing.assert_allclose(model(inputs), expected, 2e-5, 2e-5, err_msg=name)
model, _ = m.masked(m.OURS)
before = model.get_weights()
for file in ("checkpoints/last", "weights.h5", "model.h5"):
  with pytest.raises(ValueError, match="set IPU_ADDONS_HAND_ON_MASKS=1"):
    model.load_weights(f"{sys.argv[1]}/../graphcores/masked/{file}")
with pytest.raises(ValueError, match="set IPU_ADDONS_HAND_ON_MASKS=1"):
  tf.train.CheckpointManager(
    tf.train.Checkpoint(net=model), f"{sys.argv[1]}/masked/loop", 1
  ).restore_or_initialize()
np.testing.assert_equal(model.get_weights(), before)
model.load_weights(f"{sys.argv[1]}/masked/model.h5")
check(model, "masked")
os.environ["IPU_ADDONS_HAND_ON_MASKS"] = "1"
for name in ("masked", "characters", "subclassed", "product", "video"):
  first = f"{sys.argv[1]}/{name}/checkpoints/last"
  for path, next_ in ((first, "new"), ("new", "new.h5"), ("new.h5", "last")):
    model, _ = getattr(m, name)(m.OURS)
    model.load_weights(path)
    check(model, name)
    model.save_weights(next_)
unbuilt = m.Translator(m.OURS)
tf.train.Checkpoint(net=unbuilt).read(f"{sys.argv[1]}/subclassed/loop/step-1")
check(unbuilt, "subclassed")
config = ipu.config.IPUConfig()
config.auto_select_ipus = 1
config.configure_ipu_system()
with ipu.ipu_strategy.IPUStrategy().scope():
  model, (ids,) = m.masked_statistics(m.OURS)
  model.predict(ids, 4)
  model.load_weights(f"{sys.argv[1]}/masked_statistics/weights.h5")
  check(lambda x: model.predict(x, 4), "masked_statistics")
"""


def test_a_program_resumes_again_and_again_with_the_same_meaning(
  old_files, tmp_path
):
  (tmp_path / "program.py").write_text(UNDER_RUN)
  run = [sys.executable, "-m", "ipu_tensorflow_addons", "run", "program.py"]
  subprocess.run(
    [*run, old_files / "ours"],
    cwd=tmp_path,
    env=ENVIRONMENT,
    check=True,
  )
