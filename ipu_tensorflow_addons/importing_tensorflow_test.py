"""Imports the package beside a Keras that is missing, or is the wrong one.

It tests compat/importing.py, but a test in that folder would import TensorFlow.
"""

import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

import ipu_tensorflow_addons
from ipu_tensorflow_addons.sdk import stack
from ipu_tensorflow_addons.testing import marks

PACKAGE = Path(ipu_tensorflow_addons.__file__).parent
LAZY_TENSORFLOW = """
def __getattr__(name):
  return __import__("keras")
"""
SOUND = "layers = None"


@pytest.fixture
def packages(tmp_path):
  (tmp_path / PACKAGE.name).symlink_to(PACKAGE)
  return tmp_path


def install(packages, name, version, code):
  (packages / name).mkdir()
  (packages / name / "__init__.py").write_text(
    f"__version__ = '{version}'\n{code}"
  )
  (packages / f"{name}-{version}.dist-info").mkdir()
  (packages / f"{name}-{version}.dist-info/METADATA").write_text(
    f"Name: {name}\nVersion: {version}\n"
  )


def python(packages, *arguments, **variables):
  return subprocess.run(
    [sys.executable, "-SB", *arguments],
    cwd=packages,
    env={"PYTHONPATH": str(packages), **variables},
    capture_output=True,
    text=True,
  )


def import_error(packages, module="keras.layers", **variables):
  code = f"import ipu_tensorflow_addons.{module}"
  log = python(packages, "-c", code, **variables).stderr
  assert log.count("Traceback") == 1, log
  kind, _, message = log.splitlines()[-1].partition(": ")
  assert kind == "ImportError"
  return message


@pytest.mark.parametrize(
  ("tensorflow", "keras", "code", "needed"),
  [
    ("2.6.5", None, "", "keras==2.6.*"),
    ("2.6.5", "2.7.0", "raise KeyError('Another metric')", "keras==2.6.*"),
    ("2.10.1", "2.1.0", SOUND, "keras==2.10.*"),
    ("2.15.0", "3.0.0", "", "keras==2.15.*"),
    ("2.16.1", "2.15.0", SOUND, "keras>=3"),
    ("2.22.0", None, "", "keras>=3"),
  ],
)
def test_the_message_names_both_and_the_fix(
  packages, tensorflow, keras, code, needed
):
  install(packages, "tensorflow", tensorflow, LAZY_TENSORFLOW)
  if keras:
    install(packages, "keras", keras, code)
  message = import_error(packages)
  assert f"TensorFlow {tensorflow}" in message
  assert f"Keras {keras or 'is not installed'}" in message
  assert f"pip install '{needed}'" in message


def test_with_an_sdk_the_fix_is_its_own_wheel(packages):
  install(packages, "tensorflow", "2.6.3", "import keras")
  (packages / "tensorflow/python/ipu").mkdir(parents=True)
  message = import_error(packages, "v1")
  assert "Keras wheel from the Poplar SDK" in message and "pip" not in message


def test_legacy_keras_that_is_not_there(packages):
  install(packages, "tensorflow", "2.16.1", "import tf_keras")
  install(packages, "keras", "3.0.0", SOUND)
  message = import_error(packages, TF_USE_LEGACY_KERAS="1")
  assert "pip install 'tf_keras==2.16.*'" in message


def test_any_other_failure_is_one_line_from_a_command(packages):
  install(packages, "tensorflow", "2.6.5", "raise TypeError('Descriptors')")
  install(packages, "keras", "2.6.0", SOUND)
  (packages / "script.py").touch()
  result = python(packages, "-m", PACKAGE.name, "run", "script.py")
  assert result.returncode == 1 and "Traceback" not in result.stderr
  assert "(TypeError: Descriptors). Run `ipu-addons doctor`" in result.stderr


@marks.exhaustive
@pytest.mark.parametrize(
  "command",
  [
    "run script.py",
    pytest.param("plan model.h5 --ipus 2", marks=marks.exhaustive),
    pytest.param("goldens generate set", marks=marks.exhaustive),
  ],
)
def test_the_commands_on_this_tensorflow_without_its_keras(packages, command):
  for path in Path(metadata.distribution("keras").locate_file("")).iterdir():
    is_keras = path.name.partition("-")[0] == "keras"
    if not is_keras and not (packages / path.name).exists():
      (packages / path.name).symlink_to(path)
  for name in ("script.py", "model.h5"):
    (packages / name).touch()
  result = python(packages, "-m", PACKAGE.name, *command.split())
  assert result.returncode == 1 and "Traceback" not in result.stderr
  assert f"TensorFlow {stack.tensorflow_version()} needs keras" in result.stderr
