"""Starts Pythons that have the hooks, and TensorFlows that are only shells."""

import subprocess
import sys

import pytest

from ipu_tensorflow_addons.startup import children
from tools.configure import mock_sdk


@pytest.fixture
def python(tmp_path, monkeypatch):
  (tmp_path / "tensorflow").mkdir()
  (tmp_path / "tensorflow/__init__.py").touch()
  monkeypatch.setenv("PYTHONPATH", str(tmp_path))

  def python(code, variables):
    return subprocess.run(
      [sys.executable, "-Bc", code],
      cwd=tmp_path,
      env=variables,
      stdout=subprocess.PIPE,
      stderr=subprocess.STDOUT,
      text=True,
    )

  return python


def test_the_users_own_sitecustomize_still_runs(python, tmp_path):
  (tmp_path / "sitecustomize.py").write_text("WHOSE = 'mine'")
  code = (
    "import sys, sitecustomize as s; print(s.WHOSE, 'keras' in sys.modules)"
  )
  assert python(code, children.with_model()).stdout == "mine False\n"


def test_the_path_does_not_grow_with_each_generation(monkeypatch):
  monkeypatch.setenv("PYTHONPATH", "a::b")
  once = children.with_hooks()
  monkeypatch.setenv("PYTHONPATH", once["PYTHONPATH"])
  assert children.with_hooks() == once
  assert once["PYTHONPATH"].endswith("/site:a::b")


def test_a_child_cannot_fall_back_on_the_host_unseen(python):
  code = "try: import tensorflow\nexcept ImportError: pass"
  result = python(code, children.with_model())
  assert result.returncode == 1
  assert result.stdout.startswith("The built-in IPU model could not be")


CONFIGURES = """
from types import SimpleNamespace as Options
from tensorflow.python.ipu import config
connection = Options(type=Options(name="ALWAYS"))
config.configure_ipu_system(
  Options(device_connection=connection, select_ipus=[], auto_select_ipus=[1, 2])
)
print(config.current.select_ipus)
"""


def test_a_program_lands_on_its_own_ipus_of_a_mock_sdk(python, tmp_path):
  (tmp_path / "tensorflow/python/ipu").mkdir(parents=True)
  for name, source in mock_sdk.IPU_MODULES.items():
    (tmp_path / "tensorflow/python/ipu" / name).write_text(source)
  variables = {
    **children.with_hooks(),
    "IPU_ADDONS_IPU_IDS": "4,5,6,7",
    "PATH": f"{mock_sdk.build(tmp_path).poplar}/bin:/usr/bin:/bin",
  }
  assert python(CONFIGURES, variables).stdout == "[6, 18]\n"


SKIPS = """
import unittest, tensorflow

class Test(unittest.TestCase):
  def test_passes(self): pass
  def test_wide(self): self.skipTest("Requested 8 IPUs, but only 2 are here.")

unittest.main()
"""


def test_unittest_shows_a_skip_for_want_of_ipus(python):
  result = python(SKIPS, {**children.with_hooks(), "IPU_ADDONS_IPU_IDS": "0"})
  assert "Requested 8 IPUs, but only 2" in result.stdout
