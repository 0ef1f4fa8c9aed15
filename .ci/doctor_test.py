"""The doctor in environments that are really broken, and then its fixes."""

import json
import os
import subprocess

import pytest
from checkout import ROOT


def uv(*arguments):
  command = ["bash", "tools/toolbox/run", "uv", "--quiet", *arguments]
  subprocess.run(command, cwd=ROOT, check=True)


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
  """TensorFlow 2.6, as configure installs it."""
  path = tmp_path_factory.mktemp("doctor") / "venv"
  options = ["--stack", "tf2.6", "--venv-path", path, "--no-user-bazelrc"]
  subprocess.run(["bash", "configure", *options], cwd=ROOT, check=True)
  return path


def doctor(venv, **variables):
  result = subprocess.run(
    [venv / "bin/python", "-m", "ipu_tensorflow_addons", "doctor", "--json"],
    cwd=ROOT,
    env={**os.environ, **variables},
    capture_output=True,
    text=True,
  )
  checks = json.loads(result.stdout)["checks"]
  failed = {c["name"]: c for c in checks if c["status"] == "failed"}
  assert result.returncode == bool(failed) and not result.stderr
  return failed


@pytest.mark.parametrize(
  ("too_new", "symptom"),
  [
    ("protobuf==4.25.3", "Descriptors cannot"),
    ("numpy==1.24.4", "no attribute 'object'"),
  ],
)
def test_it_finds_the_cause_and_its_fix_works(venv, too_new, symptom):
  uv("pip", "install", "--python", venv / "bin/python", "--no-deps", too_new)
  failed = doctor(venv)
  assert list(failed) == ["versions", "import"]
  assert too_new.partition("==")[2] in failed["versions"]["detail"]
  assert symptom in failed["import"]["detail"]
  subprocess.run(failed["import"]["fix"], shell=True, check=True)
  assert doctor(venv) == {}


def test_tensorflow_aborts_on_an_unknown_xla_flag(venv):
  finding, *_ = doctor(venv, XLA_FLAGS="--xla_no_such_flag").values()
  assert "signal 6" in finding["detail"] and "XLA_FLAGS" in finding["fix"]
