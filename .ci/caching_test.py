"""Changes libraries behind Bazel's back, and checks that the tests rerun."""

import subprocess
import sys
import venv

import pytest
from checkout import PLAIN_BAZEL

BUILD = """
load("//tools/rules:defs.bzl", "ipu_py_library", "ipu_py_test")
ipu_py_library(name = "user")
ipu_py_test(name = "user_test", srcs = ["user.py"], runner = ":user")
"""
PROJECT = '[project]\nname = "editable"\nversion = "1"\n'


@pytest.fixture(scope="module")
def home(tmp_path_factory):
  """It has a small environment, with a project that pip installed with -e."""
  home = tmp_path_factory.mktemp("libraries")
  venv.create(home / "venv", symlinks=True)
  (home / "project/editable").mkdir(parents=True)
  (home / "project/editable/__init__.py").touch()
  (home / "project/pyproject.toml").write_text(PROJECT)
  (home / "path").mkdir()
  (home / "path/on_the_path.py").touch()
  pip = [sys.executable, "-m", "pip", "--python", home / "venv/bin/python"]
  subprocess.run([*pip, "install", "-qe", home / "project"], check=True)
  return home


@pytest.fixture
def user(checkout, home):
  options = f"""
    build --define=ipu_addons_python={home}/venv/bin/python
    build --test_env=PYTHONPATH={home}/path
  """
  checkout.write(
    {
      ".bazelrc.user": options,
      "scratch/BUILD": BUILD,
      "scratch/user.py": "import editable, on_the_path",
    }
  )
  return checkout


def test_a_broken_library_is_no_cached_pass(user, home):
  user.run("bazel test //scratch:user_test")
  for bazel, library in (
    ("bazel", home / "project/editable/__init__.py"),
    (PLAIN_BAZEL, home / "path/on_the_path.py"),
  ):
    command = f"{bazel} test //scratch:user_test"
    assert "(cached) PASSED" in user.run(command)
    library.write_text("raise SystemExit('It is broken.')")
    try:
      assert "It is broken." in user.run(command, status=3)
    finally:
      library.write_text("")
    user.run(command)


@pytest.mark.parametrize("bazel_version", ["9.0.0"])
def test_so_it_is_with_the_users_own_status_command(user, home):
  command = "bazel test //scratch:user_test --workspace_status_command=true"
  user.run(command)
  (home / "path/on_the_path.py").write_text("# A change.")
  assert "(cached)" not in user.run(command)
