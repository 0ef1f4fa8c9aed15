"""What our patches change, and the private names that we use, still exist."""

import importlib
import inspect

import pytest

from ipu_tensorflow_addons.compat import KERAS_3, patching, tf_internals
from ipu_tensorflow_addons.ipu_model import patches

# These declare the patches that are not the model's.
importlib.import_module("ipu_tensorflow_addons.keras")
MODEL_PATCHES = patches.table()


def missing_targets(patch):
  missing = []
  for target in sorted(set(patch.targets) - set(patch.new_targets)):
    try:
      patching.resolve(target)
    except (AttributeError, ImportError):
      missing.append(target)
  return missing


@pytest.mark.parametrize("patch", patching.TABLE, ids=lambda patch: patch.name)
def test_the_targets_of_a_patch_exist(patch):
  assert missing_targets(patch) == []


def test_no_wrapper_takes_the_name_of_an_argument_for_the_object():
  clashes = []
  for patch in (patch for patch in patching.TABLE if patch.kind == "wraps"):
    _, *ours = inspect.signature(patch.function).parameters.values()
    if not ours or ours[0].kind != ours[0].POSITIONAL_OR_KEYWORD:
      continue
    for target in map(patching.resolve, patch.targets):
      if inspect.isfunction(inspect.unwrap(target)):
        _, *theirs = *inspect.signature(target).parameters, None
        clashes += [patch.name] if ours[0].name in theirs else []
  assert clashes == []


def test_a_target_that_has_gone_is_noticed():
  targets = ("keras.Model.fit", "keras.Model.gone", "keras.src.gone:name")
  patch = patching.Patch(print, "wraps", targets)
  assert missing_targets(patch) == list(targets[1:])


def test_the_model_applies_every_lasting_patch_that_it_declares():
  declared = {
    patch.name
    for patch in patching.TABLE
    if ".ipu_model." in patch.name and not patch.is_temporary
  }
  assert declared
  assert declared <= {patch.name for patch in MODEL_PATCHES}


@pytest.mark.parametrize(
  "name",
  [
    *tf_internals.REQUIRED,
    *(tf_internals.REQUIRED_BY_KERAS_3 if KERAS_3 else ()),
  ],
)
def test_a_private_name_exists(name):
  assert getattr(tf_internals, name) is not None


def test_a_private_name_that_has_gone_is_named(monkeypatch):
  monkeypatch.setitem(tf_internals._PLACES, "gone", "python.gone:name")
  with pytest.raises(ImportError, match=r"tensorflow\.python\.gone:name"):
    _ = tf_internals.gone
