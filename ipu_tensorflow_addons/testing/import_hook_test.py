"""Checks that TensorFlow and the model wait until a test imports them."""

import pytest

from tools.rules import sample_tests


@pytest.fixture
def workspace(tmp_path):
  return sample_tests.Workspace(tmp_path)


MODEL = {"TF_POPLAR_FLAGS": "--use_ipu_model"}
POD = {"ipus": 2, "IPU_ADDONS_SIMULATED_IPUS": "4"}


@pytest.mark.parametrize(
  "device", [{}, MODEL, POD], ids=["host", "model", "pod"]
)
def test_a_test_that_uses_no_tensorflow_imports_none(workspace, device):
  workspace.fake_tensorflow()
  source = """
import importlib.util, sys
def test_a():
  assert importlib.util.find_spec("tensorflow").origin.endswith("__init__.py")
  assert "tensorflow" not in sys.modules
  assert "ipu_tensorflow_addons.ipu_model" not in sys.modules
"""
  assert workspace.run(source, **device).status == 0


@pytest.mark.parametrize("first", ["tensorflow", "keras", "keras.layers"])
def test_callbacks_run_once_and_find_whole_modules(workspace, first):
  workspace.write(
    {
      "tensorflow/__init__.py": "import sys\nsys.events.append('tensorflow')",
      "keras/__init__.py": "import tensorflow\nWHOLE = 'keras'",
      "keras/layers.py": "",
    }
  )
  source = f"""
import sys
from ipu_tensorflow_addons._support import import_hook

def test_a():
  sys.events = events = []
  finders = list(sys.meta_path)

  @import_hook.before_tensorflow
  def use_keras():
    import keras
    events.append(keras.WHOLE)

  import_hook.before_tensorflow(lambda: events.append("second"))
  assert events == []
  import {first}
  assert events == ["tensorflow", "keras", "second"]
  assert {first}.__spec__.loader is {first}.__loader__
  assert sys.meta_path == finders
  import_hook.before_tensorflow(lambda: events.append("late"))
  assert events[3:] == ["late"]
"""
  assert workspace.run(source).status == 0


def test_a_module_that_only_the_model_provides_can_come_first(workspace):
  source = """
import sys, types
from ipu_tensorflow_addons._support import import_hook

provided = types.ModuleType("popdist")
import_hook.before_tensorflow(lambda: sys.modules.update(popdist=provided))
import popdist

def test_a(): assert popdist is provided
"""
  assert workspace.run(source).status == 0


def test_a_model_that_cannot_be_installed_is_not_passed_over(workspace):
  workspace.fake_tensorflow()
  source = "try: import tensorflow\nexcept Exception: pass\ndef test_a(): pass"
  result = workspace.run(source, **MODEL)
  assert result.status != 0
  assert "model could not be installed" in result.log


@pytest.mark.parametrize("device", [{}, MODEL], ids=["host", "model"])
def test_a_target_without_tensorflow_may_not_import_it(workspace, device):
  workspace.fake_tensorflow()
  source = "def test_a():\n  try: import tensorflow\n  except Exception: pass"
  result = workspace.run(source, "--without-tensorflow", **device)
  assert result.status == 1
  assert "Remove `tensorflow = False`" in result.log.splitlines()[-1]
