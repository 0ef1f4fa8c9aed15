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
  (workspace / "WORKSPACE").touch()
  for name in ("bazel", "toolbox/cache.sh"):
    shutil.copy(TOOLS / name, workspace / "tools" / name)
  script(
    workspace / "configure",
    "echo CONFIGURING; echo --define=ipu_addons_python=p > .bazelrc.user",
  )
  # A PATH with no Bazel, whatever this machine has.
  (tmp_path / "bin").mkdir()
  for program in ("bash", "dirname", "grep", "mkdir", "realpath", "stat"):
    (tmp_path / "bin" / program).symlink_to(shutil.which(program))

  cached = tmp_path / ".cache/ipu_tensorflow_addons"
  for version in ("9.0.0", "4.0.0"):
    fake_bazel(cached / f"bazel-{version}/bin/bazel", version)
    (cached / f"bazel-{version}/.ready").touch()

  def launch(*arguments, command="tools/bazel", status=0, **variables):
    result = subprocess.run(
      [command, *arguments],
      cwd=workspace,
      env={"HOME": str(tmp_path), "PATH": f"{tmp_path}/bin", **variables},
      capture_output=True,
      text=True,
      timeout=20,
    )
    assert result.returncode == status, result.stderr
    return result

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


def versioned_bazel(path, version):
  return script(
    path,
    f'if [[ $1 == --version ]]; then echo asked >>"$HOME/questions"; '
    f"echo 'bazel {version}'; else echo mine; fi",
  )


@pytest.mark.parametrize(
  ("command", "through_a_launcher"),
  [("tools/bazel", False), ("tools/bazel", True), ("bazel", True)],
)
def test_a_bazel_older_than_4_is_replaced(
  launch, tmp_path, through_a_launcher, command
):
  mine = tmp_path / ("real" if through_a_launcher else "bin/bazel")
  if through_a_launcher:
    script(tmp_path / "bin/bazel", f'BAZEL_REAL={mine} exec tools/bazel "$@"')
  versioned_bazel(mine, "3.7.2- (@non-git)")
  for _ in range(2):
    result = launch("info", command=command)
    assert result.stdout == "9.0.0\ninfo\n"
    (line,) = result.stderr.splitlines()
    assert f"{mine} is 3.7.2" in line and "Bazel 4 or later" in line
  assert (tmp_path / "questions").read_text() == "asked\n"

  versioned_bazel(mine, "4.0.0")
  result = launch("info", command=command)
  assert (result.stdout, result.stderr) == ("mine\n", "")


@pytest.mark.parametrize("version", ["10.0.0-pre.20260101.1", "no_version"])
def test_any_other_bazel_is_kept_even_with_no_cache(launch, tmp_path, version):
  mine = versioned_bazel(tmp_path / "bin/bazel", version)
  result = launch("info", XDG_CACHE_HOME=str(mine))
  assert (result.stdout, result.stderr) == ("mine\n", "")


def test_an_old_bazel_cannot_be_asked_for(launch):
  result = launch("info", status=2, IPU_ADDONS_BAZEL_VERSION="3.7.2")
  assert "Bazel 4 or later" in result.stderr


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
  assert launch("--version").stdout == "real\n--version\n"


def test_configures_once_and_only_when_needed(launch):
  def configures(*arguments):
    return "CONFIGURING" in launch(*arguments).stderr

  assert not configures(
    "run", "//tools/pip_package:build_pip_package", "--", "test"
  )
  assert not configures("help", "test")
  assert configures("--output_base", "out", "test", "//:all")
  assert not configures("test", "//:all")


@pytest.mark.parametrize(
  ("targets", "tests", "added"),
  [
    ("a:host a:ipus", "host ipus ipus.needs_ipus other.needs_ipus", True),
    ("b/... a:ipus", "ipus ipus.needs_ipus", True),
    ("a:ipus", "ipus ipus.needs_ipus", False),
    ("a:host", "host ipus.needs_ipus", False),
    ("a:host a:ipus --test_tag_filters=", "host ipus ipus.needs_ipus", False),
  ],
)
def test_a_named_hardware_test_is_listed(
  launch, tmp_path, targets, tests, added
):
  script(
    tmp_path / "bin/bazel",
    f'if [[ $3 == query ]]; then printf "//a:%s\\n" {tests}\n'
    'else echo "$@"; fi',
  )
  result = launch("--output_base", "out", "test", *targets.split())
  suite = "//a:ipus.not_run " if added else ""
  assert result.stdout == f"--output_base out test {suite}{targets}\n"


@pytest.mark.parametrize(
  ("above", "below", "shell", "is_overridden"),
  [
    ("IPUOF_VIPU_API_PARTITION_ID=old", "", "job", True),
    ("'IPUOF_CONFIG_PATH=a b'", "", "job", True),
    ("IPUOF_VIPU_API_PARTITION_ID=old", "", "", False),
    ("IPUOF_CONFIG_PATH=a", "IPUOF_VIPU_API_PARTITION_ID=mine", "job", False),
  ],
)
def test_the_jobs_partition_replaces_a_recorded_one(
  launch, tmp_path, above, below, shell, is_overridden
):
  (tmp_path / "work space/.bazelrc.user").write_text(
    f"build --define=ipu_addons_python=p\nbuild --test_env={above}\n"
    f"# END configure: add your own lines below.\nbuild --test_env={below}\n"
  )
  result = launch("test", "//...", IPUOF_VIPU_API_PARTITION_ID=shell)
  options = result.stdout.split()
  assert ("--test_env=IPUOF_VIPU_API_PARTITION_ID" in options) == is_overridden
  assert ("--test_env=IPUOF_CONFIG_PATH" in options) == is_overridden
