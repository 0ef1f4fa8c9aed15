"""What pyproject.toml cannot tell setuptools."""

from __future__ import annotations

import functools
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import setuptools
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

_NATIVE = Path("ipu_tensorflow_addons/backends/native")


@functools.lru_cache(maxsize=None)
def _native_kernels() -> bytes:
  """Returns the compiled library, or nothing with no compiler or no sources."""
  if not (_NATIVE / "cc").exists():
    return b""
  with tempfile.TemporaryDirectory() as scratch:
    library = Path(scratch, "kernels.so")
    subprocess.run(["bash", _NATIVE / "cc/build.sh", library], check=True)
    return library.read_bytes()


class BuildPackage(build_py):
  """Adds the native kernels, and leaves out the tests beside the modules."""

  def run(self) -> None:
    super().run()
    # An editable install reads the package where it is.
    library = Path(
      "" if self.editable_mode else self.build_lib, _NATIVE, "kernels.so"
    )
    library.unlink(missing_ok=True)
    if _native_kernels():
      library.write_bytes(_native_kernels())

  def find_package_modules(
    self, package: str, package_dir: str
  ) -> list[tuple[str, str, str]]:
    modules = super().find_package_modules(package, package_dir)
    return [
      (parent, name, path)
      for parent, name, path in modules
      if not name.endswith("_test")
    ]


class BuildWheel(bdist_wheel):
  """Ties a wheel with native kernels to its platform, but to no one Python."""

  def get_tag(self) -> tuple[str, str, str]:
    platform = sysconfig.get_platform().replace("-", "_")
    return "py3", "none", platform if _native_kernels() else "any"


setuptools.setup(
  cmdclass={"bdist_wheel": BuildWheel, "build_py": BuildPackage},
  # No spelling of this in pyproject.toml suits both old and new setuptools.
  license="Apache-2.0",
)
