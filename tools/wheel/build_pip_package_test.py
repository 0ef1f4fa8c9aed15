import itertools
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import ipu_tensorflow_addons
from ipu_tensorflow_addons import __version__
from ipu_tensorflow_addons.sdk import stack
from ipu_tensorflow_addons.testing import marks

PACKAGE = Path(ipu_tensorflow_addons.__file__).parent


def build(directory, *arguments, umask=0o022):
  return subprocess.run(
    [sys.executable, "-Bm", "tools.wheel.build_pip_package", *arguments],
    cwd=directory,
    env={"PYTHONPATH": str(PACKAGE.parent)},
    preexec_fn=lambda: os.umask(umask),
    capture_output=True,
    text=True,
  )


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
  directory = tmp_path_factory.mktemp("wheel")
  result = build(directory, "new/out dir")
  (wheel,) = (directory / "new/out dir").iterdir()
  assert result.stdout == f"{wheel}\n"
  return wheel


def test_holds_every_module_and_no_test(wheel):
  assert wheel.name == f"{PACKAGE.name}-{__version__}-py3-none-any.whl"
  names = zipfile.ZipFile(wheel).namelist()
  assert {name for name in names if ".dist-info/" not in name} == {
    path.relative_to(PACKAGE.parent).as_posix()
    for path in itertools.chain(
      *map(PACKAGE.rglob, ["*.py", "*.jinja", "py.typed"])
    )
    if not path.name.endswith("_test.py")
  }
  assert any(name.endswith("/LICENSE.txt") for name in names)


def test_requires_only_two_libraries_but_through_extras(wheel):
  path = f"{PACKAGE.name}-{__version__}.dist-info/METADATA"
  lines = zipfile.ZipFile(wheel).read(path).decode().splitlines()
  requirements = [line for line in lines if line.startswith("Requires-Dist")]
  required = [line for line in requirements if "extra ==" not in line]
  assert required == ["Requires-Dist: jinja2", "Requires-Dist: packaging"]


@marks.exhaustive
def test_two_builds_are_the_same_bytes(wheel, tmp_path):
  build(tmp_path, ".", umask=0o077)
  assert (tmp_path / wheel.name).read_bytes() == wheel.read_bytes()


@pytest.mark.parametrize("matches", [True, False])
@marks.exhaustive
def test_tf_version_ties_the_wheel(tmp_path, matches):
  version = stack.tensorflow_version() if matches else "2.5.1"
  build(tmp_path, ".", version)
  wheel = tmp_path / f"{PACKAGE.name}-{version}+{__version__}-py3-none-any.whl"
  zipfile.ZipFile(wheel).extractall(tmp_path)
  result = subprocess.run(
    [sys.executable, "-c", f"import {PACKAGE.name} as p; print(p.__version__)"],
    cwd=tmp_path,
    capture_output=True,
    text=True,
  )
  if matches:
    assert result.stdout == f"{version}+{__version__}\n"
  else:
    assert (
      f"2.5.1, but TensorFlow {stack.tensorflow_version()}" in result.stderr
    )


@pytest.mark.parametrize(
  ("arguments", "status", "words"),
  [
    ([], 2, "required: OUTPUT_DIR"),
    (["out", "latest"], 2, "such as 2.6.3, not 'latest'"),
    (["out", "2"], 2, "such as 2.6.3"),
    (["file/out"], 1, "Choose another OUTPUT_DIR"),
  ],
)
def test_bad_arguments(tmp_path, arguments, status, words):
  (tmp_path / "file").touch()
  result = build(tmp_path, *arguments)
  assert result.returncode == status
  (line,) = result.stderr.splitlines()
  assert line.startswith("build_pip_package: error: ") and words in line
  assert os.listdir(tmp_path) == ["file"]
