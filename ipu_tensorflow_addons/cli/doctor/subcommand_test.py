"""Planted faults. .ci/doctor_test.py has really broken environments."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import ipu_tensorflow_addons
from ipu_tensorflow_addons.sdk import stack
from ipu_tensorflow_addons.testing import marks

ROOT = Path(ipu_tensorflow_addons.__file__).parents[1]

FAULTS = """
import os, tensorflow as tf
enqueue, function = tf.queue.FIFOQueue.enqueue, tf.function
tf.queue.FIFOQueue.enqueue = lambda q, text: enqueue(q, text.split(b"\\0")[0])
tf.sin = lambda x: os.abort()
"""


@pytest.fixture
def doctor(tmp_path):
  def doctor(*arguments, isolated=False, **variables):
    python = [sys.executable, "-S"] if isolated else [sys.executable]
    if isolated:  # It sees `packaging`, and what the test has installed.
      import packaging

      (tmp_path / "packaging").symlink_to(Path(packaging.__file__).parent)
      (tmp_path / "lib").mkdir()
      package = ROOT / "ipu_tensorflow_addons"
      (tmp_path / "lib" / package.name).symlink_to(package)
    # An SDK's TensorFlow needs what Poplar has put on this process's path.
    rest = [tmp_path / "lib"] if isolated else [ROOT, *sys.path]
    path = os.pathsep.join(map(str, [tmp_path, *rest]))
    result = subprocess.run(
      [*python, "-m", "ipu_tensorflow_addons", "doctor", *arguments],
      cwd=tmp_path,
      env={**os.environ, "PYTHONPATH": path, **variables},
      capture_output=True,
      text=True,
    )
    assert not result.stderr
    if not arguments:
      return result
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1)
    failed = {c["name"]: c for c in report["checks"] if c["status"] == "failed"}
    assert all(check["detail"] and check["fix"] for check in failed.values())
    return report, failed

  return doctor


@pytest.fixture
def install(tmp_path):
  def install(name, version, code="", requires=""):
    info = tmp_path / f"{name.replace('-', '_')}-{version}.dist-info"
    info.mkdir()
    text = f"Name: {name}\nVersion: {version}\n"
    (info / "METADATA").write_text(text + requires)
    (tmp_path / name).mkdir()
    (tmp_path / name / "__init__.py").write_text(code)

  return install


@marks.exhaustive
def test_this_environment_is_healthy(doctor):
  result = doctor(TF_IPU_COUNT="4")
  assert result.returncode == 0, result.stdout
  lines = [line.split() for line in result.stdout.splitlines()]
  assert ["tensorflow", stack.tensorflow_version()] in lines
  assert ["ipus", "4"] in lines and ["passed", "strings"] in lines
  kernels = lines[lines.index(["passed", "kernels"]) + 1]
  assert kernels[0] in ("native", "plain")


@marks.exhaustive
def test_an_abort_is_a_finding_and_later_probes_still_run(doctor, tmp_path):
  hook = f"import sys\nif sys.argv[0] == '-c': exec({FAULTS!r}, {{}})"
  (tmp_path / "sitecustomize.py").write_text(hook)
  _, failed = doctor("--json")
  assert list(failed) == ["gradient", "strings"]
  assert "signal 6" in failed["gradient"]["detail"]
  assert "NUL-holding string" in failed["strings"]["detail"]


def test_without_tensorflow(doctor):
  report, failed = doctor("--json", isolated=True)
  assert report["tensorflow"] is None and report["version"] == 1
  assert "pip install tensorflow" in failed["import"]["fix"]
  assert [check["status"] for check in report["checks"][-3:]] == ["not run"] * 3


def test_declared_and_undeclared_limits(doctor, install):
  install("tensorflow", "2.10.1", requires="Requires-Dist: protobuf (<3.20)")
  for name, version in {
    "numpy": "2.1",
    "keras": "2.10",
    "protobuf": "3.20",
  }.items():
    install(name, version)
  finding = doctor("--json", isolated=True)[1]["versions"]
  assert "needs numpy<2, but there is 2.1" in finding["detail"]
  assert "protobuf<3.20" in finding["fix"] and "keras" not in finding["fix"]


def test_two_tensorflows(doctor, install):
  install("tensorflow", "2.15.0")
  install("tensorflow-cpu", "2.16.1")
  assert "uninstall" in doctor("--json", isolated=True)[1]["versions"]["fix"]


def test_an_sdk_that_is_not_tensorflows_own(doctor, install, tmp_path):
  install("numpy", "1.19.5")
  code = "import os; print('Poplar package mismatch'); os.abort()"
  install("tensorflow", "2.6.3", code)
  (tmp_path / "tensorflow/python/ipu").mkdir(parents=True)
  popc = tmp_path / "popc"
  popc.write_text("#!/bin/sh\necho 'POPLAR version 3.3.0 (de1f8de2a7)'")
  popc.chmod(0o755)
  report, failed = doctor("--json", isolated=True, PATH=str(tmp_path))
  assert report["poplar_sdk"] == "3.3.0" and "sdk" not in failed
  assert "package mismatch" in failed["import"]["detail"]
  assert "`enable` script" in failed["import"]["fix"]


@pytest.mark.parametrize(
  ("version", "is_too_old"),
  [("2.6.0", True), ("3.0.0-EA.1", True), ("3.1.0", False), ("3.10.0", False)],
)
def test_the_oldest_sdk(doctor, install, tmp_path, version, is_too_old):
  install("tensorflow", "2.6.3")
  (tmp_path / "tensorflow/python/ipu").mkdir(parents=True)
  (tmp_path / "popc").write_text(f"#!/bin/sh\necho 'POPLAR version {version}'")
  (tmp_path / "popc").chmod(0o755)
  _, failed = doctor("--json", isolated=True, PATH=str(tmp_path))
  assert ("sdk" in failed) == is_too_old
  assert not is_too_old or "SDK 3.1 or later" in failed["sdk"]["detail"]


def test_a_popc_that_cannot_run(doctor, install, tmp_path):
  install("tensorflow", "2.6.3")
  (tmp_path / "tensorflow/python/ipu").mkdir(parents=True)
  (tmp_path / "popc").touch(0o755)
  assert "sdk" in doctor("--json", isolated=True, PATH=str(tmp_path))[1]


@pytest.mark.parametrize(
  ("variables", "name"),
  [
    ({"TF_POPLAR_FLAGS": "--use-ipu-model"}, "flags"),
    ({"TF_POPLAR_FLAGS": "--ipu_model_tiles=many"}, "flags"),
    ({"TF_IPU_COUNT": "all"}, "ipus"),
  ],
)
def test_bad_variables(doctor, variables, name):
  _, failed = doctor("--json", isolated=True, **variables)
  assert next(iter(variables)) in failed[name]["detail"]
