"""Runs sweeps on a stand-in for Bazel. .ci/sweep_test.py has real ones."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tools.sweep import announce

ROOT = Path(__file__).parents[2]

# A target is //NAME:IPUS, and //NAME:all has one of 1 IPU. The one named "hang"
# holds a lock, and never ends. One fails while there is a file of its NAME.
BAZEL = """
import fcntl, json, os, re, sys, time
if sys.argv[1] == "query":
  print(*re.findall(r"//\\w+:\\d+", sys.argv[-1]), sep="\\n")
  sys.exit()
path = next(a for a in sys.argv if "_json_file=" in a).partition("=")[2]
events = open(path, "w")
def emit(kind, label, **content):
  print(json.dumps({"id": {kind: {"label": label}}, **content}), file=events)
  events.flush()

for label in sys.argv[sys.argv.index("--") + 1 :]:
  label = re.sub(":all$", ":1", label)
  name, size = label[2:].split(":")
  if size in ("0", "all_tests"):
    continue
  if name == "absent":
    sys.exit("No such <target>.")
  if "--nobuild" in sys.argv:
    test = {"tag": [f"hw_poplar_test_{size}_ipus"], "testSize": "SMALL"}
    emit("targetConfigured", label, configured=test)
  elif name == "hang":
    ipus = open("ipus", "w")
    fcntl.flock(ipus, fcntl.LOCK_EX)
    print("held", file=ipus, flush=True)
    time.sleep(120)
  elif name != "skipped":
    status = "FAILED" if os.path.isfile(name) else "PASSED"
    emit("testResult", label, testResult={"status": status})
    emit("testSummary", label, testSummary={"overallStatus": status})
emit("buildFinished", "", finished={})
"""


class Workspace:
  def __init__(self, path):
    self.path, self.directory = path, path / "sweep-report"
    (path / "tools").mkdir()
    (path / "tools/bazel.py").write_text(BAZEL)
    bazel = path / "tools/bazel"
    bazel.write_text('#!/bin/sh\nexec "$PYTHON" -S "$0.py" "$@"')
    bazel.chmod(0o755)

  def start(self, arguments):
    return subprocess.Popen(
      [sys.executable, "-Bm", "tools.sweep.main", *arguments.split()],
      cwd=self.path,
      env={
        "BUILD_WORKSPACE_DIRECTORY": str(self.path),
        "IPU_ADDONS_SIMULATED_IPUS": "4",
        "PYTHON": sys.executable,
        "PYTHONPATH": str(ROOT),
        "TMPDIR": str(self.path),
      },
      stdout=subprocess.DEVNULL,
      stderr=subprocess.PIPE,
      text=True,
    )

  def sweep(self, arguments, status=0):
    process = self.start(arguments)
    _, log = process.communicate(timeout=60)
    assert process.returncode == status and "Traceback" not in log, log
    return log

  def report(self):
    return json.loads((self.directory / "report.json").read_bytes())

  def assert_reports(self, problem):
    """All three files must tell of the problem, or of none."""
    assert problem in self.report()["problem"]
    assert problem in (self.directory / "index.html").read_text()
    junit = ElementTree.parse(self.directory / "junit.xml")
    failures = [failure.get("message") for failure in junit.iter("failure")]
    assert failures == ([self.report()["problem"]] if problem else [])


@pytest.fixture(scope="module")
def green(tmp_path_factory):
  workspace = Workspace(tmp_path_factory.mktemp("green"))
  workspace.sweep("//good:1")
  workspace.assert_reports("")
  return workspace.directory


@pytest.fixture
def workspace(tmp_path, green):
  """One whose last sweep passed."""
  workspace = Workspace(tmp_path)
  shutil.copytree(green, workspace.directory)
  return workspace


def wait_until(condition):
  for _ in range(1200):
    if condition():
      return
    time.sleep(0.05)
  pytest.fail("It never happened.")


@pytest.mark.parametrize("missed", ["//wide:8", "//skipped:1"])
def test_a_test_that_was_not_run_fails_unless_allowed(workspace, missed):
  assert "--allow-not-run" in workspace.sweep(f"//good:1 {missed}", status=1)
  workspace.assert_reports("1 of the 2 selected tests did not run")
  workspace.sweep(f"--allow-not-run //good:1 {missed}")
  workspace.assert_reports("")
  assert workspace.report()["counts"]["not run"] == 1


@pytest.mark.parametrize(
  ("arguments", "status", "problem"),
  [
    ("//absent:1", 1, "Bazel cannot use these targets"),
    ("//good:1 //host:0", 1, "would not run //host:0"),
    ("--ipus 8 //good:1", 1, "there are only 4 simulated IPUs"),
    ("--ipus 0 //good:1", 2, "expected 1 or more"),
    ("--allow-not-run //wide:8", 1, "No test ran"),
  ],
)
def test_a_sweep_that_cannot_start_says_so(
  workspace, arguments, status, problem
):
  assert problem in workspace.sweep(arguments, status)
  workspace.assert_reports(problem)
  assert workspace.report()["counts"]["passed"] == 0
  assert "<target>" not in (workspace.directory / "index.html").read_text()


@pytest.mark.parametrize(
  ("arguments", "status"),
  [
    ("--help", 0),
    ("--dry-run //absent:1", 1),
    ("--dry-run --ipus 0", 2),
    ("--ipus 0 --report elsewhere", 2),
  ],
)
def test_other_commands_leave_the_report(workspace, arguments, status):
  before = workspace.report()
  workspace.sweep(arguments, status)
  assert workspace.report() == before


def test_the_report_is_replaced_before_bazel_starts(workspace, capsys):
  for arguments in ("--help", "--dry", "--report absent"):
    command = f"run //tools/sweep -- {arguments}"
    announce.announce(workspace.path, command.split())
    workspace.assert_reports("")
  assert capsys.readouterr() == ("", "")
  announce.announce(workspace.path, ["run", "//tools/sweep"])
  workspace.assert_reports("has not started the sweep")


@pytest.mark.parametrize(
  ("folder", "command", "replaced"),
  [
    (".", "run @//tools/sweep", True),
    (".", "--nohome_rc run -c opt @@//tools/sweep:sweep -- //a:b", True),
    (".", "run -k tools/sweep", True),
    (".", "run -- //tools/sweep", True),
    ("tools", "run sweep", True),
    ("tools", "run sweep:sweep", True),
    ("tools/sweep", "run :sweep", True),
    ("tools/sweep", "run sweep", True),
    (".", "run //mine:sweep", False),
    (".", "run //mine:lint -- tools/sweep", False),
    (".", "run -- //tools/sweep --dry-run", False),
  ],
)
def test_the_label_may_have_any_spelling(
  workspace, monkeypatch, folder, command, replaced
):
  (workspace.path / folder).mkdir(exist_ok=True)
  monkeypatch.chdir(workspace.path / folder)
  announce.announce(workspace.path, command.split())
  workspace.assert_reports("has not started the sweep" if replaced else "")


def test_a_package_that_all_tests_misses_is_swept(workspace):
  (workspace.path / "ipu_tensorflow_addons").mkdir()
  (workspace.path / "ipu_tensorflow_addons/BUILD").touch()
  for package, rule in [("new", "ipu_py_test"), ("absent", "cc_test")]:
    (workspace.path / package).mkdir()
    (workspace.path / package / "BUILD").write_text(f"{rule}(name = 'a')")
  workspace.sweep("")
  assert [t["label"] for t in workspace.report()["targets"]] == ["//new:1"]


@pytest.mark.parametrize(
  ("number", "problem"),
  [(signal.SIGKILL, "it was killed"), (signal.SIGTERM, "interrupted")],
)
def test_a_killed_sweep_says_so_and_ends_bazel(workspace, number, problem):
  ipus = workspace.path / "ipus"
  ipus.touch()

  def is_free():
    with open(ipus) as lock:
      try:
        return not fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
      except BlockingIOError:
        return False

  with workspace.start("//fine:1 //hang:1") as process:
    wait_until(ipus.read_text)
    wait_until(lambda: workspace.report()["counts"]["passed"])
    assert not is_free()
    process.send_signal(number)
    wait_until(is_free)
  workspace.assert_reports(problem)
  statuses = [target["status"] for target in workspace.report()["targets"]]
  assert statuses == ["passed", "not run"]


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
@pytest.mark.parametrize(
  "name", [".sweep-durations.json", ".sweep-history.sqlite"]
)
def test_a_sweep_needs_no_history(workspace, make, name):
  make(workspace.path / name)
  assert name in workspace.sweep("//good:1")


def test_failed_repeats_the_failures_until_they_are_fixed(workspace):
  assert "no earlier sweep" in workspace.sweep("--failed //good:1", status=1)
  (workspace.path / "broken").touch()
  workspace.sweep("//good:1 //broken:1", status=1)
  (workspace.path / "broken").unlink()
  workspace.sweep("--failed //good:1 //broken:1")
  assert [t["label"] for t in workspace.report()["targets"]] == ["//broken:1"]
  assert workspace.report()["changes"]["fixed"] == ["//broken:1"]
  workspace.sweep("--failed //good:1 //broken:1")
  assert workspace.report()["targets"] == []


def test_ipus_can_be_left_out(workspace):
  workspace.sweep("--exclude-ipus 0,3 //good:1 //pair:2", status=1)
  assert workspace.report()["device"] == "2 simulated IPUs"
  assert "needs a group of 2" in workspace.report()["targets"][1]["reason"]
  assert "has 4, but" in workspace.sweep("--exclude-ipus 4 //good:1", status=1)


def test_the_report_goes_elsewhere_if_the_workspace_cannot_take_it(workspace):
  shutil.rmtree(workspace.directory)
  workspace.directory.touch()  # Unlike permissions, this stops root too.
  log = workspace.sweep("//good:1")
  workspace.directory = Path(log.partition("goes in ")[2].strip())
  assert workspace.report()["counts"]["passed"] == 1
