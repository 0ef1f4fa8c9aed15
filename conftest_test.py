"""Runs pytest on several files at once, with a stand-in for the IPU model."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ipu_tensorflow_addons.testing import marks

ROOT = Path(__file__).parent
INSTALL = "import sys\nsys.modules['keras.ipu'] = sys\n"
HOST = """
import sys
def test_host(shared): assert "keras.ipu" not in sys.modules
"""
MODEL = """
import sys
from conformance import fixtures
def test_model(shared): assert "keras.ipu" in sys.modules
def test_other(): pass
"""
FILES = {
  "pytest.ini": "[pytest]\naddopts = --import-mode=importlib\n"
  "pythonpath = .\nstock_keras_paths = ours",
  "conformance/__init__.py": "",
  "conformance/fixtures.py": INSTALL,
  "ours/conftest.py": "import pytest\n@pytest.fixture\ndef shared(): pass",
  "ours/a_test.py": MODEL,
  "ours/b_test.py": HOST,
}


@pytest.fixture
def run(tmp_path):
  def run(*arguments, files=(), command=("pytest", "-v", "-rs")):
    shutil.copy(ROOT / "conftest.py", tmp_path)
    for name, text in {**FILES, **dict(files)}.items():
      (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
      (tmp_path / name).write_text(text)
    result = subprocess.run(
      [sys.executable, "-m", *command, *arguments],
      cwd=tmp_path,
      env={"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
      capture_output=True,
      text=True,
    )
    result.passed = re.findall(r"::test_(\w+) PASSED", result.stdout)
    return result

  return run


@marks.needs_built_in_model
@pytest.mark.parametrize(
  ("arguments", "passed"),
  [
    ("", "host model other"),
    ("ours/a_test.py ours/b_test.py", "host model other"),
    ("ours/a_test.py::test_model ours/b_test.py::test_host", "host model"),
    ("ours/b_test.py", "host"),
    ("ours/a_test.py", "model other"),
    ("-k other", "other"),
  ],
)
def test_host_tests_run_first_and_each_case_once(run, arguments, passed):
  result = run(*arguments.split())
  assert (result.returncode, result.passed) == (0, passed.split())


@marks.needs_built_in_model
@pytest.mark.parametrize(
  ("name", "text", "passed"),
  [
    ("ours/b_test.py", "def test_bad(): assert False", "model other"),
    ("ours/c_test.py", MODEL + "import absent", "host model other"),
  ],
)
def test_a_failure_in_either_part_fails_the_run(run, name, text, passed):
  result = run(files={name: text})
  assert (result.returncode, result.passed) == (1, passed.split())


@marks.needs_built_in_model
@pytest.mark.parametrize(("folder", "status"), [("ours", 1), ("users", 0)])
def test_our_host_tests_refuse_the_model(run, folder, status):
  name = f"{folder}/c_test.py"
  result = run(name, files={name: INSTALL + "def test_patched(): pass"})
  assert result.returncode == status
  assert ("must import conformance.fixtures" in result.stdout) == bool(status)


@marks.needs_built_in_model
def test_a_bazel_target_may_not_mix_the_two_kinds(run):
  runner = ["ipu_tensorflow_addons.testing.runner"]
  result = run("ours/a_test.py:ours/b_test.py", "0", command=runner)
  assert result.returncode == 1
  assert "be among the MODEL_TESTS" in result.stdout


def test_with_an_sdk_the_models_tests_are_not_run(run):
  sdk = {
    "tensorflow/__init__.py": "",
    "tensorflow/python/ipu/__init__.py": "",
    "conformance/fixtures.py": (ROOT / "conformance/fixtures.py").read_text(),
    "ours/c_test.py": "from ipu_tensorflow_addons.testing import marks\n"
    "@marks.needs_built_in_model\ndef test_marked(): pass",
  }
  result = run(files=sdk)
  assert (result.returncode, result.passed) == (0, ["host"])
  assert result.stdout.count(marks.NO_BUILT_IN_MODEL) == 2
