"""Builds the ipu_tensorflow_addons wheel. It needs no TensorFlow or SDK."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.version import InvalidVersion, Version

from ipu_tensorflow_addons import _version
from ipu_tensorflow_addons._support import command, files

_ROOT = Path(__file__).parents[2]
_PACKAGE = "ipu_tensorflow_addons"
_PROJECT_FILES = ("LICENSE.txt", "README.md", "pyproject.toml", "setup.py")
# 1980-01-01, the earliest date that a zip file can hold.
_FIXED_DATE = "315532800"


def _tensorflow_version(text: str) -> Version:
  """Parses TF_VERSION, which must have a minor version and no local part."""
  try:
    version = Version(text)
    if len(version.release) >= 2 and not version.local:
      return version
  except InvalidVersion:
    pass
  raise argparse.ArgumentTypeError(
    f"expected a TensorFlow version such as 2.6.3, not {text!r}"
  )


def _parse_arguments() -> argparse.Namespace:
  parser = command.Parser(
    "build_pip_package",
    advice="See --help, which goes after `--` under Bazel.",
    description=__doc__,
  )
  parser.add_argument(
    "output_dir",
    metavar="OUTPUT_DIR",
    type=command.path,
    help="where the wheel goes; it is created if need be",
  )
  parser.add_argument(
    "tf_version",
    metavar="TF_VERSION",
    nargs="?",
    type=_tensorflow_version,
    help="ties the wheel to this TensorFlow's minor version, and makes its "
    f"version TF_VERSION+{_version.__version__}",
  )
  parser.add_argument(
    "--pure",
    action="store_true",
    help="leave out the native kernels, so that the wheel suits any machine",
  )
  return parser.parse_args()


def _stage(directory: Path, tf_version: Version | None, pure: bool) -> None:
  """Copies the sources, so that the build leaves nothing in the checkout."""
  sources = [_ROOT / name for name in _PROJECT_FILES]
  for pattern in ("*.py", "*.jinja", "py.typed"):
    sources += (_ROOT / _PACKAGE).rglob(pattern)
  if not pure:
    sources += (_ROOT / _PACKAGE / "backends/native/cc").iterdir()
  for source in sources:
    copy = directory / source.relative_to(_ROOT)
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, copy)
  if tf_version:
    ours = _version.__version__
    version_file = directory / _PACKAGE / "_version.py"
    version_file.write_text(
      version_file.read_text().replace(f'"{ours}"', f'"{tf_version}+{ours}"')
    )


def _run_setuptools(directory: Path) -> Path:
  """Runs setuptools on the staged sources, and returns the wheel's path."""
  result = subprocess.run(
    [sys.executable, "-I", "-m", "build", "--wheel", "--no-isolation"],
    cwd=directory,
    env={**os.environ, "SOURCE_DATE_EPOCH": _FIXED_DATE},
    stdout=subprocess.PIPE,
    stderr=subprocess.STDOUT,
    text=True,
    check=False,
  )
  if result.returncode:
    raise command.UserError(f"setuptools failed:\n{result.stdout}")
  (wheel,) = directory.glob("dist/*.whl")
  return wheel


def build(
  output_dir: Path, tf_version: Version | None = None, pure: bool = False
) -> Path:
  """Builds the wheel in `output_dir`, and returns its path.

  The same sources and compiler always give the same bytes.

  Args:
    output_dir: A directory that exists.
    tf_version: The TensorFlow to tie the wheel to, if any.
    pure: Whether to leave out the native kernels even if they would compile.
  """
  users_umask = os.umask(0o022)  # The wheel records the modes of its files.
  with tempfile.TemporaryDirectory() as scratch:
    _stage(Path(scratch), tf_version, pure)
    wheel = _run_setuptools(Path(scratch))
    os.umask(users_umask)
    files.write_atomically(output_dir / wheel.name, wheel.read_bytes())
  return output_dir / wheel.name


def main() -> None:
  arguments = _parse_arguments()
  output_dir = arguments.output_dir
  try:
    output_dir.mkdir(parents=True, exist_ok=True)
  except OSError as error:
    raise command.UserError(
      f"Cannot make the directory {output_dir}: {error.strerror}. "
      "Choose another OUTPUT_DIR."
    ) from None

  wheel = build(output_dir, arguments.tf_version, arguments.pure)
  if wheel.stem.endswith("-any") and not arguments.pure:
    command.say(
      "The wheel has only the plain kernels. The native ones, which are "
      "faster, need a C++17 compiler, as `c++` or in CXX."
    )
  print(wheel)


if __name__ == "__main__":
  command.run("build_pip_package", main)
