"""Runs configure on a mock SDK, with a directory for a package index."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from ipu_tensorflow_addons.testing import marks
from tools.configure import mock_sdk
from tools.toolbox import project

ROOT = Path(mock_sdk.__file__).parents[2]


class Workspace:
  def __init__(self, directory):
    self.path = directory / "my [work] space"
    self.path.mkdir()
    (self.path / "MODULE.bazel").touch()
    self.rc = self.path / ".bazelrc.user"
    self.sdk = mock_sdk.build(directory / 'the "sdk"')

    self.index = index = directory / "index"
    for requirement in project.workspace_requirements():
      name = Requirement(requirement).name.replace("-", "_")
      mock_sdk.wheel(index / f"{name}-99-py3-none-any.whl", {})
    settings = directory / "uv.toml"
    settings.write_text(
      f"no-index = true\nfind-links = [{json.dumps(str(index))}]"
    )
    self.variables = {
      "PATH": "/usr/bin:/bin",
      "PYTHONPATH": str(ROOT),
      "PYTHON_BIN_PATH": sys.executable,
      "TF_POPLAR_BASE": str(self.sdk.poplar),
      "UV_CACHE_DIR": str(directory / "cache"),
      "UV_CONFIG_FILE": str(settings),
    }

  def start(self, *arguments, venv="venv", **variables):
    if venv:
      arguments = ("--venv-path", venv, *arguments)
    return subprocess.Popen(
      [sys.executable, "-Bm", "tools.configure.main", *arguments],
      cwd=self.path,
      env={**self.variables, **variables},
      stderr=subprocess.PIPE,
      text=True,
      start_new_session=True,
    )

  def configure(self, *arguments, status=0, **variables):
    process = self.start(*arguments, **variables)
    _, log = process.communicate()
    assert process.returncode == status, log
    assert "Traceback" not in log
    return log

  def settings(self, flag):
    words = shlex.split(self.rc.read_text(), comments=True)
    values = [w.partition("=")[2] for w in words if w.startswith(f"--{flag}=")]
    return dict(value.partition("=")[::2] for value in values)

  def assert_works(self):
    python = self.settings("define")["ipu_addons_python"]
    code = "import tensorflow, keras.ipu"
    subprocess.run(
      [python, "-c", code], env=self.settings("test_env"), check=True
    )

  def builds(self):
    return set(self.path.glob(".venv-builds/env-*"))


@pytest.fixture
def workspace(tmp_path):
  return Workspace(tmp_path)


def test_the_bash_form(workspace):
  sdk = workspace.sdk
  workspace.configure(
    sdk.amd_wheel,
    "-c",
    "a cache",
    sdk.keras_wheel,
    "--environment-variables",
    "MINE,UNSET",
    MINE='{"a": [1]}',
    IPUOF_VIPU_API_PARTITION_ID="p 1",
    POPLAR_SDK_ENABLED="/another/sdk",
  )
  workspace.assert_works()
  variables = workspace.settings("test_env")
  assert variables["MINE"] == '{"a": [1]}'
  assert "p 1" not in workspace.rc.read_text()
  assert "--test_env=IPUOF_VIPU_API_PARTITION_ID\n" in workspace.rc.read_text()
  assert variables["PATH"] == f"{sdk.poplar}/bin:/usr/bin:/bin"
  assert "build --test_env=UNSET\n" in workspace.rc.read_text()
  assert list(workspace.settings("disk_cache")) == [f"{workspace.path}/a cache"]
  assert (workspace.path / "venv/bin/activate").exists()


def test_the_python_form(workspace):
  sdk = workspace.sdk
  workspace.configure(
    "--tf-whl-path",
    sdk.amd_wheel,
    "--keras-whl-path",
    sdk.keras_wheel,
    "--venv-path",
    "envs/ipu",
    "--env",
    "A=b=c d",
    "--env",
    "E=",
  )
  workspace.assert_works()
  assert workspace.settings("action_env") == {"A": "b=c d", "E": ""}
  assert (workspace.path / "envs/ipu/bin/python").exists()


def test_stock_wheels_and_no_rc_file(workspace):
  wheels = [
    mock_sdk.wheel(
      workspace.path / f"{name}-2.6.0-py3-none-any.whl", {f"{name}.py": ""}
    )
    for name in ("tensorflow", "keras")
  ]
  log = workspace.configure(*wheels, "--no-user-bazelrc", TF_POPLAR_BASE="")
  assert "no Poplar SDK" in log
  assert not workspace.rc.exists()
  subprocess.run(
    [workspace.path / "venv/bin/python", "-c", "import keras"], check=True
  )


def test_another_workspace_gets_all_that_it_needs(workspace, tmp_path):
  (workspace.path / ".bazelrc").write_text("build --jobs=1")
  (workspace.path / "venv").write_text("The user's own.")
  for _ in range(2):
    workspace.configure(venv=None, IPU_ADDONS_CACHE=str(tmp_path / "shared"))
  workspace.assert_works()
  assert (workspace.path / ".bazelrc").read_text() == (
    "try-import %workspace%/.bazelrc.user\nbuild --jobs=1"
  )
  assert "--test_tag_filters=-hw_poplar_test" in workspace.rc.read_text()
  assert len(list(workspace.path.iterdir())) == 4


def test_requirements_never_replace_an_sdks_tensorflow(workspace):
  for name in ("tensorflow", "tensorflow_cpu", "keras"):
    stock = {"tensorflow/__init__.py": "raise SystemExit('It is stock.')"}
    mock_sdk.wheel(workspace.index / f"{name}-9-py3-none-any.whl", stock)
  for version in (1, 2):
    mock_sdk.wheel(
      workspace.index / f"mine-{version}-py3-none-any.whl",
      {"mine.py": f"print({version})"},
      ["Requires-Dist: tensorflow-cpu", "Requires-Dist: keras>=9"],
    )
  (workspace.path / "my needs.txt").write_text(
    "TensorFlow==9\r\n-r more.txt\r\n"
    "ipu_tensorflow_addons\r\npytest<7\r\ncoverage>7",
    encoding="utf-16",
  )
  identities = set()
  for version in (1, 2):
    (workspace.path / "more.txt").write_text(f"mine=={version}")
    log = workspace.configure("-r", "my needs.txt")
    assert "on tensorflow, ipu-tensorflow-addons were left out" in log
    assert re.findall("runner needs (.*),", log) == ["pytest>=8.1"]
    workspace.assert_works()
    python = workspace.path / "venv/bin/python"
    assert int(subprocess.check_output([python, "-m", "mine"])) == version
    identities.add(workspace.settings("define")["ipu_addons_identity"])
  assert len(identities) == 2


def test_a_rerun_changes_nothing(workspace):
  workspace.configure()
  with workspace.rc.open("a") as rc:
    rc.write("build --jobs=1\n")
  before = workspace.rc.read_text(), workspace.builds()
  assert "Installing" not in workspace.configure()
  assert (workspace.rc.read_text(), workspace.builds()) == before


@marks.exhaustive
def test_a_new_sdk_gives_a_new_identity_and_old_builds_go(workspace, tmp_path):
  stranger = workspace.path / ".venv-builds/env-not-ours"
  stranger.mkdir(parents=True)
  identities = set()
  for version in ("3.1.0", "3.2.0", "3.4.0"):
    workspace.configure(
      TF_POPLAR_BASE=str(mock_sdk.build(tmp_path, version).root)
    )
    identities.add(workspace.settings("define")["ipu_addons_identity"])
  workspace.assert_works()
  assert len(identities) == 3
  assert len(workspace.builds() - {stranger}) == 2
  assert stranger.exists()


@marks.exhaustive
def test_rm_venv_builds_again(workspace):
  workspace.configure()
  before = workspace.builds()
  workspace.configure("--rm-venv")
  workspace.assert_works()
  assert workspace.builds().isdisjoint(before)


@marks.exhaustive
def test_without_the_rc_file_the_configured_environment_stays(workspace):
  workspace.configure()
  for _ in range(2):
    workspace.configure("--no-user-bazelrc", "--rm-venv")
  workspace.assert_works()


@marks.exhaustive
def test_a_rerun_repairs_an_environment_that_lost_its_python(workspace):
  workspace.configure()
  (workspace.path / "venv/bin/python").unlink()
  workspace.configure()
  workspace.assert_works()


@pytest.mark.parametrize("users_own", [False, True])
@marks.exhaustive
def test_an_abort_on_import_leaves_the_old_configuration(
  workspace, tmp_path, users_own
):
  if users_own:
    (workspace.path / "venv").mkdir()
  workspace.configure()
  before = workspace.rc.read_text(), workspace.builds()
  other = mock_sdk.build(tmp_path, package_hash="0123456789")
  log = workspace.configure(other.amd_wheel, other.keras_wheel, status=1)
  assert re.search("another Poplar.*0123456789.*b67b751185", log, re.DOTALL)
  assert (workspace.rc.read_text(), workspace.builds()) == before
  workspace.assert_works()


@pytest.mark.parametrize(
  "interruption", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL]
)
@marks.exhaustive
def test_an_interruption_leaves_the_old_configuration(
  workspace, tmp_path, interruption
):
  workspace.configure()
  before = workspace.rc.read_text()
  slow, importing = mock_sdk.build(tmp_path), tmp_path / "importing"
  (slow.poplar / "lib/python/libpvti.py").write_text(
    f"import time\nopen({str(importing)!r}, 'w')\ntime.sleep(60)"
  )
  process = workspace.start("--rm-venv", TF_POPLAR_BASE=str(slow.poplar))
  while process.poll() is None and not importing.exists():
    time.sleep(0.02)
  os.killpg(process.pid, interruption)
  assert "Traceback" not in process.communicate()[1]
  assert process.returncode == (-9 if interruption == signal.SIGKILL else 130)
  assert workspace.rc.read_text() == before
  workspace.assert_works()


@marks.exhaustive
def test_the_users_own_environment_is_reused_and_never_deleted(workspace):
  venv = workspace.path / "venv"
  subprocess.run(
    [sys.executable, "-m", "venv", "--without-pip", venv], check=True
  )
  (venv / "notes.txt").touch()
  workspace.configure()
  workspace.assert_works()
  assert (
    workspace.settings("define")["ipu_addons_python"] == f"{venv}/bin/python"
  )
  assert "Installing" not in workspace.configure()
  assert "did not make" in workspace.configure("--rm-venv", status=1)
  assert (venv / "notes.txt").exists()


def test_a_remote_service_gets_a_python_outside_the_checkout(
  workspace, tmp_path
):
  workspace.configure(
    "--remote-executor",
    "GRPC://farm:1",
    "--remote-cache",
    "https://store",
    IPU_ADDONS_CACHE=str(tmp_path / "shared"),
  )
  workspace.assert_works()
  python = Path(workspace.settings("define")["ipu_addons_python"])
  assert tmp_path / "shared" in python.parents
  assert list(workspace.settings("remote_executor")) == ["grpc://farm:1"]
  assert list(workspace.settings("remote_cache")) == ["https://store"]


@pytest.mark.parametrize(
  ("arguments", "variables", "status", "words"),
  [
    (["one.whl"], {}, 2, "expected two wheels"),
    (["a", "b", "--stack", "tf2.6"], {}, 2, "not both"),
    (["--stack", "tf1"], {}, 2, "invalid choice"),
    (["-r", "absent.txt"], {}, 1, "is not a requirements file"),
    (["--env", "A"], {}, 2, "expected NAME=VALUE"),
    (["--env", "A=1\n2"], {}, 1, "line break"),
    (["--simulate-ipus", "0"], {}, 2, "expected a number from 1 to 256"),
    (["--simulate-ipus", "16"], {}, 1, "needs stock TensorFlow"),
    (["--remote-executor", "https://farm"], {}, 2, "one of grpc, grpcs, unix"),
    (["--remote-cache", "farm:50051"], {}, 2, "expected a URL"),
    (["--venv-path", ".."], {}, 1, "is not a virtual environment"),
    ([], {"PYTHON_BIN_PATH": "/bin/true"}, 1, "does not run as a Python"),
  ],
)
def test_bad_arguments_get_one_line_and_change_nothing(
  workspace, arguments, variables, status, words
):
  log = workspace.configure(*arguments, status=status, **variables)
  (line,) = log.splitlines()
  assert line.startswith("configure: error: ") and words in line
  assert list(workspace.path.iterdir()) == [workspace.path / "MODULE.bazel"]
