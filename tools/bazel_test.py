"""Runs tools/bazel among stand-ins for Bazel, its launchers and configure."""

import shutil
import subprocess
from pathlib import Path

import pytest

TOOLS = Path(__file__).parent


def script(path, body):
  path.parent.mkdir(parents=True, exist_ok=True)
  path.write_text(f"#!/bin/bash\n{body}\n")
  path.chmod(0o755)
  return path


def fake_bazel(path, name):
  return script(path, f"printf '%s\\n' {name} \"$@\"")


@pytest.fixture
def launch(tmp_path):
  workspace = tmp_path / "work space"
  (workspace / "tools/toolbox").mkdir(parents=True)
  for name in ("bazel", "toolbox/cache.sh"):
    shutil.copy(TOOLS / name, workspace / "tools" / name)
  script(
    workspace / "configure",
    "echo CONFIGURING; echo --define=ipu_addons_python=p > .bazelrc.user",
  )
  # A PATH with no Bazel, whatever this machine has.
  (tmp_path / "bin").mkdir()
  for program in ("bash", "dirname", "grep", "realpath"):
    (tmp_path / "bin" / program).symlink_to(shutil.which(program))

  cached = tmp_path / ".cache/ipu_tensorflow_addons"
  for version in ("9.0.0", "4.0.0"):
    fake_bazel(cached / f"bazel-{version}/bin/bazel", version)
    (cached / f"bazel-{version}/.ready").touch()

  def launch(*arguments, command="tools/bazel", **variables):
    return subprocess.run(
      [command, *arguments],
      cwd=workspace,
      env={"HOME": str(tmp_path), "PATH": f"{tmp_path}/bin", **variables},
      capture_output=True,
      text=True,
      timeout=20,
      check=True,
    )

  return launch


def test_prefers_the_users_bazel_unless_a_version_is_named(launch, tmp_path):
  assert launch("info").stdout == "9.0.0\ninfo\n"
  fake_bazel(tmp_path / "bin/bazel", "mine")
  assert launch("info", "a b").stdout == "mine\ninfo\na b\n"
  assert (
    launch("info", IPU_ADDONS_BAZEL_VERSION="4.0.0").stdout == "4.0.0\ninfo\n"
  )


@pytest.mark.parametrize("command", ["bazel", "tools/bazel"])
def test_a_launcher_that_hands_over_does_not_loop(launch, tmp_path, command):
  real = tmp_path / "real"
  script(tmp_path / "bin/bazel", f'BAZEL_REAL={real} exec tools/bazel "$@"')
  assert launch("info", command=command).stdout == "9.0.0\ninfo\n"
  fake_bazel(real, "real")
  assert launch("info", command=command).stdout == "real\ninfo\n"


def test_it_may_itself_be_on_path(launch, tmp_path):
  (tmp_path / "bin/bazel").symlink_to(tmp_path / "work space/tools/bazel")
  assert launch("info", command="bazel").stdout == "9.0.0\ninfo\n"


def test_goes_round_condas_script(launch, tmp_path):
  fake_bazel(tmp_path / "bin/bazel", "splitter")
  fake_bazel(tmp_path / "bin/bazel-real", "real")
  (tmp_path / "share/bazel/install/abc").mkdir(parents=True)
  assert launch("info", "a b").stdout.splitlines() == [
    "real",
    f"--install_base={tmp_path}/share/bazel/install/abc",
    "info",
    "a b",
  ]


def test_configures_once_and_only_when_needed(launch):
  def configures(*arguments):
    return "CONFIGURING" in launch(*arguments).stderr

  assert not configures(
    "run", "//tools/pip_package:build_pip_package", "--", "test"
  )
  assert not configures("help", "test")
  assert configures("--output_base", "out", "test", "//:all")
  assert not configures("test", "//:all")
