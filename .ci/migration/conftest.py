"""The environments and the files that the tests of migration share."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from checkout import ROOT

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def tensorflow_26(tmp_path_factory):
  """A Python with TensorFlow 2.6, as configure installs it."""
  path = tmp_path_factory.mktemp("tf2.6") / "venv"
  options = ["--stack", "tf2.6", "--venv-path", path, "--no-user-bazelrc"]
  subprocess.run(["bash", "configure", *options], cwd=ROOT, check=True)
  return path / "bin/python"


@pytest.fixture(scope="session")
def old_files(tensorflow_26, tmp_path_factory):
  folder = tmp_path_factory.mktemp("old files")
  subprocess.run(
    [tensorflow_26, HERE / "old_models.py", folder],
    env={**os.environ, "PYTHONPATH": str(ROOT)},
    check=True,
  )
  return folder


def _environment(path, *requirements):
  """Returns a Python with these packages, at the stack's locked versions."""
  uv = ["bash", "tools/toolbox/run", "uv", "--quiet"]
  subprocess.run(
    [*uv, "venv", "--python", sys.executable, path], cwd=ROOT, check=True
  )
  python, lock = path / "bin/python", "tools/configure/stacks/current.txt"
  install = ["pip", "install", "--python", python, "--constraint", lock]
  subprocess.run([*uv, *install, *requirements], cwd=ROOT, check=True)
  return python


@pytest.fixture(scope="session")
def only_tensorflow(tmp_path_factory):
  name = "tensorflow-cpu" if platform.machine() == "x86_64" else "tensorflow"
  return _environment(tmp_path_factory.mktemp("tensorflow") / "venv", name)


@pytest.fixture(scope="session")
def other_back_ends(tmp_path_factory):
  """A Python with Keras, JAX and PyTorch, and with no TensorFlow."""
  python = _environment(
    tmp_path_factory.mktemp("others") / "venv", "jax", "keras", "pip"
  )
  # Unlike uv, pip follows the machine's settings, which may offer a CPU build.
  install = ["-m", "pip", "install", "--quiet", "--no-compile", "torch==2.13.0"]
  subprocess.run([python, *install], check=True)
  return python
