"""Runs samples that import the real TensorFlow, and so get the model."""

import re

import pytest

from ipu_tensorflow_addons.testing import marks
from tools.rules import sample_tests

pytestmark = marks.needs_built_in_model


@pytest.fixture
def workspace(tmp_path):
  return sample_tests.Workspace(tmp_path)


@marks.exhaustive
def test_without_an_sdk_the_model_is_the_built_in_one(workspace):
  source = "from tensorflow.python import ipu\n"
  source += "def test_model(): assert ipu.utils.running_on_ipu_model()"
  result = workspace.run(source, TF_POPLAR_FLAGS="--use_ipu_model")
  assert result.status == 0
  assert "device: the built-in IPU model" in result.log


ON_A_POD = """
from tensorflow.python import ipu

def configure(**options):
  config = ipu.config.IPUConfig()
  config.from_dict(options)
  config.configure_ipu_system()

def test_two_devices(): configure(auto_select_ipus=[1, 2])
def test_too_many(): configure(auto_select_ipus=8)
def test_too_many_by_id(): configure(select_ipus=14)
def test_anothers_device(): configure(select_ipus=0)
def test_skips(): ipu.test_utils.skip_if_not_enough_ipus(None, 16)
"""


@marks.exhaustive
def test_a_test_is_kept_to_its_reserved_ipus(workspace):
  result = workspace.run(
    ON_A_POD,
    ipus=4,
    IPU_ADDONS_POD=str(workspace.path),
    IPU_ADDONS_IPU_IDS="4,5,6,7",
    IPU_ADDONS_SIMULATED_IPUS="8",
  )
  assert "device: simulated pod (4 of 8 IPUs)" in result.log
  assert result.log.count("Failed: This test configures 8 IPUs") >= 2
  assert re.findall(r"simulated IPUs (.*)\.", result.log) == [
    "[6]",
    "[4, 5]",
  ]
  assert result.cases == {
    "test_two_devices": [],
    "test_too_many": ["failure"],
    "test_too_many_by_id": ["failure"],
    "test_anothers_device": ["failure"],
    "test_skips": ["failure"],
  }


@marks.exhaustive
@pytest.mark.parametrize(
  "first",
  ["keras", "ipu_tensorflow_addons.ops.dropout"],
)
def test_any_first_import_installs_the_model(workspace, first):
  source = f"import sys, {first}\n"
  source += "def test_model(): assert 'keras.ipu' in sys.modules"
  assert workspace.run(source, TF_POPLAR_FLAGS="--use_ipu_model").status == 0


MODULES_THAT_THE_MODEL_IMPORTS = """
import sys
import tensorflow
from ipu_tensorflow_addons._support import import_hook

def test_each_is_under_a_trigger():
  for name, module in list(sys.modules.items()):
    if name.startswith("ipu_tensorflow_addons.") and "tf" in vars(module):
      top_two = ".".join(name.split(".")[:2])
      assert import_hook.is_trigger(name) or import_hook.is_trigger(top_two)
"""


@marks.exhaustive
def test_the_model_never_finds_one_of_our_modules_half_imported(workspace):
  source = MODULES_THAT_THE_MODEL_IMPORTS
  result = workspace.run(source, TF_POPLAR_FLAGS="--use_ipu_model")
  assert result.status == 0, result.log


TRACED = """\
import tensorflow as tf
@tf.function
def double(x, unless=False):
  if unless:
    return x
  return 2 * x
"""


@marks.exhaustive
def test_coverage_counts_the_lines_that_autograph_has_traced(workspace):
  workspace.write({"traced.py": TRACED, "manifest": "traced.py\n"})
  result = workspace.run(
    "import traced\ndef test(): assert traced.double(3) == 6",
    COVERAGE_DIR=str(workspace.path),
    COVERAGE_MANIFEST="manifest",
  )
  assert result.status == 0, result.log
  report = (workspace.path / "python.dat").read_text()
  assert "SF:traced.py\n" in report
  assert re.findall(r"^DA:(\d+),0", report, re.M) == ["5"]
