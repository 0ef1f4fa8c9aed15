import itertools
import os
import platform
import shutil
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


def build(directory, *arguments, umask=0o022, **variables):
  return subprocess.run(
    [sys.executable, "-Bm", "tools.wheel.build_pip_package", *arguments],
    cwd=directory,
    env={
      "PYTHONPATH": str(PACKAGE.parent),
      "PATH": os.environ["PATH"],
      **variables,
    },
    preexec_fn=lambda: os.umask(umask),
    capture_output=True,
    text=True,
  )


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
  directory = tmp_path_factory.mktemp("wheel")
  result = build(directory, "new/out dir", "--pure")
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
def test_with_no_compiler_it_is_the_pure_wheel_byte_for_byte(wheel, tmp_path):
  result = build(tmp_path, ".", umask=0o077, CXX="no-such-compiler")
  assert (tmp_path / wheel.name).read_bytes() == wheel.read_bytes()
  assert "only the plain kernels" in result.stderr


@marks.exhaustive
@pytest.mark.skipif(not shutil.which("c++"), reason="It needs a compiler.")
def test_a_compiler_adds_the_native_kernels_alike_each_time(wheel, tmp_path):
  first, second = (
    Path(build(tmp_path, name, umask=umask).stdout.strip())
    for name, umask in (("a", 0o022), ("b", 0o077))
  )
  assert first.read_bytes() == second.read_bytes()
  assert first.stem.endswith(f"-py3-none-linux_{platform.machine()}")
  native, pure = (set(zipfile.ZipFile(x).namelist()) for x in (first, wheel))
  assert native ^ pure == {f"{PACKAGE.name}/backends/native/kernels.so"}


@pytest.mark.parametrize("matches", [True, False])
@marks.exhaustive
def test_tf_version_ties_the_wheel(tmp_path, matches):
  version = stack.tensorflow_version() if matches else "2.5.1"
  build(tmp_path, ".", version, "--pure")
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
