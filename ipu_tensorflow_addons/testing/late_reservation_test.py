"""Runs our runner under a reservation, and sees when it has its IPUs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ipu_tensorflow_addons.sdk import hardware
from ipu_tensorflow_addons.testing import marks, reservation, runner
from tools.configure import mock_sdk

SOURCE = """
import os, subprocess
from types import SimpleNamespace as Options
from ipu_tensorflow_addons.pod import locks
import tensorflow
from tensorflow.python.ipu import config

assert not locks.reserved(range(16))
{use}
held_at_import = locks.reserved(range(16))

def test_it():
  assert locks.reserved(range(16)) == {{0, 1}}
  assert held_at_import == {held}
"""
CONFIGURE = """
config.configure_ipu_system(Options(
  device_connection=Options(type=Options(name="ALWAYS")),
  select_ipus=[], auto_select_ipus=2,
))
assert config.current.select_ipus == [16]
"""
CHILD = (
  "subprocess.run('test $IPU_ADDONS_DEVICE_ID = 16', shell=True, check=True)"
)


@pytest.mark.parametrize(
  ("use", "held"),
  [
    ("", set()),
    ("assert os.getenv('IPU_ADDONS_IPU_IDS') == '0,1'", {0, 1}),
    pytest.param(
      "assert {**os.environ}['IPU_ADDONS_IPU_IDS']",
      {0, 1},
      marks=marks.exhaustive,
    ),
    pytest.param(CHILD, {0, 1}, marks=marks.exhaustive),
    pytest.param(CONFIGURE, {0, 1}, marks=marks.exhaustive),
  ],
  ids=["nothing", "variable", "environment", "child", "configuration"],
)
def test_an_import_has_ipus_only_if_it_could_use_them(tmp_path, use, held):
  (tmp_path / "a_test.py").write_text(SOURCE.format(use=use, held=held))
  modules = tmp_path / "libraries/tensorflow/python/ipu"
  modules.mkdir(parents=True)
  (modules.parents[1] / "__init__.py").write_text("import os; os.system(':')")
  for name, source in mock_sdk.IPU_MODULES.items():
    (modules / name).write_text(source)
  poplar = mock_sdk.build(tmp_path / "libraries").poplar
  root = Path(runner.__file__).parents[2]
  command = [reservation.__name__, "2", runner.__name__, "a_test.py", "2"]
  result = subprocess.run(
    [sys.executable, "-Bm", *command],
    cwd=tmp_path,
    env={
      "IPU_ADDONS_POD": str(tmp_path),
      "PATH": f"{poplar}/bin{os.pathsep}{os.defpath}",
      "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
      "PYTHONPATH": f"{tmp_path}/libraries:{root}",
      hardware.IPU_COUNT: "16",
    },
    capture_output=True,
    text=True,
  )
  assert result.returncode == 0, result.stdout + result.stderr
