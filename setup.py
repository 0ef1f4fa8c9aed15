"""The two things that pyproject.toml cannot tell setuptools."""

from __future__ import annotations

import setuptools
from setuptools.command.build_py import build_py


class BuildWithoutTests(build_py):
  """Leaves out the tests, which live beside the modules that they test."""

  def find_package_modules(
    self, package: str, package_dir: str
  ) -> list[tuple[str, str, str]]:
    modules = super().find_package_modules(package, package_dir)
    return [
      (parent, name, path)
      for parent, name, path in modules
      if not name.endswith("_test")
    ]


setuptools.setup(
  cmdclass={"build_py": BuildWithoutTests},
  # No spelling of this in pyproject.toml suits both old and new setuptools.
  license="Apache-2.0",
)
