"""The command, with real environments and an index of toy wheels."""

import html
import json
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ipu_tensorflow_addons.testing import marks
from tools.configure import mock_sdk
from tools.evaluate import cells, job, options, report

ROOT = Path(cells.__file__).parents[2]
PYTHON = "{}.{}".format(*sys.version_info)
PYTHON_DIRECTORY = Path(sys.executable).resolve().parent


class Project:
  def __init__(self, directory):
    self.directory, self.index = directory, directory / "index"
    self.publish("tensorflow", "2.20.0")
    self.publish("tensorflow", "2.21.0")
    self.publish("helper", "1.0", "ANSWER = 42")
    self.publish("toy", "1.0", "from helper import ANSWER", "helper")
    settings = f"no-index = true\nfind-links = [{json.dumps(str(self.index))}]"
    (directory / "uv.toml").write_text(settings)

  def publish(self, name, version, code="", *needs):
    return mock_sdk.wheel(
      self.index / f"{name}-{version}-py3-none-any.whl",
      {f"{name}/__init__.py": code},
      [f"Requires-Dist: {need}" for need in needs],
    )

  def start(self, *arguments):
    matrix = ["--python", PYTHON, "--tensorflow", "2.20"]
    return subprocess.Popen(
      [sys.executable, "-m", "tools.evaluate.main", *matrix, *arguments],
      cwd=self.directory,
      env={
        "PATH": f"{self.directory}/bin:{PYTHON_DIRECTORY}:/usr/bin:/bin",
        "PYTHONPATH": str(ROOT),
        "BUILD_WORKSPACE_DIRECTORY": str(self.directory),
        "UV_CACHE_DIR": str(self.directory / "cache"),
        "UV_CONFIG_FILE": str(self.directory / "uv.toml"),
        "OUT": str(self.directory),
      },
      stdout=subprocess.PIPE,
      stderr=subprocess.STDOUT,
      text=True,
    )

  def run(self, *arguments, status=0):
    process = self.start(*arguments)
    output = process.communicate()[0]
    assert process.returncode == status and "Traceback" not in output, output
    return output

  def read(self, name):
    return (self.directory / "evaluate-report" / name).read_text()

  @property
  def cells(self):
    return json.loads(self.read("report.json"))["cells"]


@pytest.fixture
def project(tmp_path):
  (tmp_path / "my project").mkdir()
  return Project(tmp_path / "my project")


def test_each_cell_is_new_and_away_from_the_checkout(project):
  (project.directory / "my tests").mkdir()
  (project.directory / "my tests/check.py").write_text(
    "import importlib.util, os, toy\n"
    "assert not importlib.util.find_spec('tools')\n"
    "assert os.listdir() == ['my tests'] and toy.ANSWER == 42\n"
    "open('left behind', 'w'); print('1 passed')"
  )
  project.run(
    "index/toy-1.0-py3-none-any.whl",
    "--tensorflow",
    "2.20, LATEST",
    "--copy",
    "my tests/",
    "--test",
    "python 'my tests/check.py'",
  )
  python = "{}.{}.{}".format(*sys.version_info)
  for cell, tensorflow in zip(project.cells, ["2.20.0", "2.21.0"]):
    assert (cell["status"], cell["detail"]) == ("ok", "1 passed")
    assert cell["versions"] == {
      "python": python,
      "helper": "1.0",
      "tensorflow": tensorflow,
      "toy": "1.0",
    }


QUICK_REASONS = [
  (["toy", "--test", "exit 3"], "fail", "test failures"),
  (["toy", "--test", "yes", "--log-limit", "0.1"], "kill", "log limit"),
  (["toy>1"], "skip", "unsatisfiable"),
]
OTHER_REASONS = [
  (["toy", "--test", "python -c 'import os; os.abort()'"], "fail", "crash"),
  (["toy", "--test", "sh -c 'kill -SEGV $$' || exit"], "fail", "crash"),
  (["toy", "--test", "sleep 99", "--time-limit", "3"], "kill", "time limit"),
  (["toy", "--import", "toy.absent"], "fail", "import error"),
  (["forgetful"], "fail", "import error"),
  (["modern"], "skip", "unsatisfiable"),
  (["dated", "--tensorflow", "latest"], "skip", "unsatisfiable"),
  (["toy", "--tensorflow", "2.19"], "skip", "broken tensorflow"),
]


@pytest.mark.parametrize(
  ("arguments", "status", "reason"),
  QUICK_REASONS
  + [pytest.param(*row, marks=marks.exhaustive) for row in OTHER_REASONS],
)
def test_each_reason(project, arguments, status, reason):
  project.publish("forgetful", "1.0", "import helper")
  project.publish("modern", "1.0", "", "tensorflow>=2.21")
  project.publish("dated", "1.0", "", "tensorflow<2.21")
  project.publish("tensorflow", "2.19.0", "import os; os.abort()")
  project.run("--test", "true", *arguments, status=1)
  (cell,) = project.cells
  assert (cell["status"], cell["reason"]) == (status, reason)
  assert (
    len(project.read(f"tensorflow-{cell['tensorflow']}-python-{PYTHON}.log"))
    < 110_000
  )
  case = ElementTree.fromstring(project.read("junit.xml")).find(".//testcase")
  assert case[0].tag == ("skipped" if status == "skip" else "failure")


@pytest.mark.parametrize(
  ("tensorflow", "name", "last", "too_new"),
  [("2.10.1", "numpy", "1.26.4", "2.0.0"), ("2.16.2", "keras", "3.15", "3.16")],
)
@marks.exhaustive
def test_old_tensorflow_gets_the_limits_that_it_does_not_declare(
  project, tensorflow, name, last, too_new
):
  project.publish("tensorflow", tensorflow, "", name)
  project.publish(name, last)
  project.publish(name, too_new)
  project.run("toy", "--test", "true", "--tensorflow", tensorflow)
  assert project.cells[0]["versions"][name] == last


@pytest.mark.parametrize("name", ["pytest", "pip"])
@marks.exhaustive
def test_the_tools_of_another_python_do_not_run(project, name):
  tool = project.directory / "bin" / name
  tool.parent.mkdir()
  tool.write_text(f"#!{sys.executable}\nprint('1 passed')")
  tool.chmod(0o755)
  output = project.run("toy", "--test", f"true && {name} tests", status=1)
  assert f"{name} is not in this environment" in output


@marks.exhaustive
def test_what_a_test_leaves_running_is_ended(project):
  test = 'flock "$OUT/lock" sleep 99 & sleep 0.5'
  project.run("toy", "--test", test, "--time-limit", "60")
  subprocess.run(
    ["flock", "-w5", project.directory / "lock", "true"], check=True
  )


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@marks.exhaustive
def test_it_resumes_only_an_unfinished_run_of_the_same_job(project, number):
  runs = project.directory / "runs"
  test = 'echo >>"$OUT/runs"; [ $(wc -l <"$OUT/runs") != 2 ] || sleep 5'
  arguments = "toy", "--test", test, "--tensorflow", "2.20,2.21"
  with project.start(*arguments) as process:
    while not runs.exists() or runs.read_text() != "\n\n":
      assert process.poll() is None
      time.sleep(0.05)
    assert process.stdout.readline() and "ok" in process.stdout.readline()
    process.send_signal(number)
  assert [cell["status"] for cell in project.cells] == ["ok", ""]
  unfinished = project.read("report.json")

  assert "Resuming" in project.run(*arguments)
  assert len(runs.read_text()) == 3
  assert "Resuming" not in project.run(*arguments)
  assert len(runs.read_text()) == 5
  (project.directory / "evaluate-report/report.json").write_text(unfinished)
  assert "Starting again" in project.run(*arguments, "--with", "helper")
  assert len(runs.read_text()) == 7


@marks.exhaustive
def test_a_new_failure_is_shown_beside_the_versions_that_changed(project):
  arguments = "toy", "--test", "python -c 'import toy; exit(toy.ANSWER != 42)'"
  project.run(*arguments, "--report", "old")
  project.publish("helper", "2.0", "ANSWER = 41")
  project.run(*arguments, "--report", "new", status=1)
  assert project.run("--compare", "old", "new", status=1).splitlines() == [
    f"New failure: TensorFlow 2.20, Python {PYTHON}",
    "  was: ok, passed",
    "  now: fail, test failures",
    "  helper 1.0 -> 2.0",
    "New failures: 1",
  ]
  assert "Fixed" in project.run("--compare", "new", "old/report.json")


@pytest.mark.parametrize(
  ("arguments", "status", "words"),
  [
    (["toy"], 1, "with --test"),
    (["--jobs", "0"], 2, "expected 1 or more"),
    (["toy", "--test", "kill -9 $PPID"], -9, "or it was killed"),
  ],
)
@marks.exhaustive
def test_a_green_report_does_not_outlast_a_run_that_fails(
  project, arguments, status, words
):
  green = report.Report(cells=[cells.Cell(PYTHON, "2.20", "ok", "passed")])
  for name in ("old", "evaluate-report"):
    (project.directory / name).mkdir()
    green.write(project.directory / name, "")
  project.run(*arguments, status=status)
  assert "ok" not in [cell["status"] for cell in project.cells]
  for name in ("report.json", "junit.xml", "index.html"):
    assert words in project.read(name)
  output = project.run("--compare", "old", "evaluate-report", status=1)
  assert "lacks results" in output


def test_a_cell_that_could_not_run_and_now_fails_is_a_new_failure():
  old, new = ([cells.Cell("3.8", "2.6", status)] for status in ("skip", "fail"))
  assert report.new_failures(old, new) == [old[0].name]
  assert report.new_failures(new, old) == report.new_failures(new, new) == []


def test_commands_and_logs_stay_text(project):
  awkward = "<script>alert(1)</script> ]]> {{ 1 + 1 }}"
  test = f"printf '\\033[31m\\000\\377{awkward}'; false"
  project.run("toy", "--test", test, status=1)
  page = project.read("index.html")
  assert "<script>" not in page and html.escape(awkward) in page
  failure = ElementTree.fromstring(project.read("junit.xml")).find(".//failure")
  assert failure.text.endswith(awkward)


@pytest.mark.parametrize(
  ("arguments", "words"),
  [
    (["toy"], "with --test"),
    (["absent-1-py3-none-any.whl"], "no wheel at absent"),
    (["cut-1-py3-none-any.whl"], "is not a wheel"),
    (["./toy"], "or a requirement"),
    (["toy", "--test", "true", "--copy", "absent"], "nothing to --copy"),
    (["toy", "--test", "true", "--report", "uv.toml"], "another --report"),
    (["toy", "--test", "true", "--report", "."], "not a report that evaluate"),
    (["--compare", "index", "index"], "no report at"),
    (["--compare", "later.json", "later.json"], "has version 2"),
  ],
)
def test_bad_input(project, arguments, words):
  (project.directory / "cut-1-py3-none-any.whl").write_text("PK")
  (project.directory / "report.json").write_text('{"version": 1}')
  (project.directory / "later.json").write_text('{"version": 2}')
  output = project.run(*arguments, status=1)
  assert words in output.partition("evaluate: error: ")[2]


@pytest.mark.parametrize(
  ("arguments", "words"),
  [
    (["--python", "3.7"], "from 3.8 on"),
    (["--tensorflow", "2"], "a list like 2.15"),
    (["--time-limit", "0"], "above 0"),
    (["--jobs", "0.5"], "expected 1 or more"),
  ],
)
def test_bad_usage(project, arguments, words):
  (line,) = project.run(*arguments, status=2).splitlines()
  assert line.startswith("evaluate: error: ") and words in line


@marks.exhaustive
def test_cells_run_at_once(project):
  # Neither can end before the other has started.
  meet = 'mktemp "$OUT/cell.XXX"; until (($(ls "$OUT"/cell.* | wc -l) == 2))'
  project.run(
    "toy",
    "--tensorflow",
    "2.20,2.21",
    "--jobs",
    "2",
    "--time-limit",
    "60",
    "--test",
    f"{meet}; do sleep 0.1; done",
  )
  assert [cell["status"] for cell in project.cells] == ["ok", "ok"]


def test_each_tensorflow_gets_a_python_that_it_has_wheels_for():
  matrix = cells.matrix(None, ["2.6", "2.10.1", "2.13", "2.16", "latest"])
  pythons = [cell.python for cell in matrix]
  assert pythons == ["3.8", "3.10", "3.11", "3.12", "3.12"]


def test_our_own_tests_get_the_settings_and_extras_of_the_workspace(tmp_path):
  workspace = tmp_path / "workspace"
  copied = {
    "conftest.py": "conftest.py",
    "pyproject.toml": "pyproject.toml",
    "conformance/table.py": "conformance/table.py",
    "ipu_tensorflow_addons/ops/a_test.py": "tests/ops/a_test.py",
  }
  left_out = ["ipu_tensorflow_addons/a.py", "conformance/a_hardware_test.py"]
  for name in [*copied, *left_out]:
    (workspace / name).parent.mkdir(parents=True, exist_ok=True)
    (workspace / name).write_text(f"# {name}")
  (tmp_path / "scratch").mkdir()
  arguments = options.parse(["ipu_tensorflow_addons"])
  ours = job.prepare_job(arguments, workspace, tmp_path / "scratch")
  assert {
    path.relative_to(ours.files).as_posix(): path.read_text()
    for path in ours.files.rglob("*.*")
  } == {copy: f"# {source}" for source, copy in copied.items()}
  assert {"hypothesis", "matplotlib>=3.6"} < set(ours.requirements)
