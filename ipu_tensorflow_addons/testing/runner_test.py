"""Checks what the runner runs and reports, and that pytest's settings apply."""

import pytest

from ipu_tensorflow_addons.testing import pytest_files
from tools.rules import sample_tests


@pytest.fixture
def workspace(tmp_path):
  return sample_tests.Workspace(tmp_path)


MAIN = 'if __name__ == "__main__":\n  absltest.main()\n'


ALL_CASES = ["testFile", "testPositive0", "testPositive1", "test_plain"]


@pytest.mark.parametrize(
  "source",
  [sample_tests.MIXED, sample_tests.MIXED + MAIN],
  ids=["bare", "main"],
)
def test_runs_absl_and_pytest_cases(workspace, source):
  result = workspace.run(source)
  assert result.status == 0
  assert result.cases == {name: [] for name in ALL_CASES}
  stack, device = result.log.splitlines()[:2]
  assert stack.startswith("stack: ") and "TensorFlow 2." in stack
  assert device == "device: host"


def test_reports_each_outcome(workspace):
  result = workspace.run(
    sample_tests.MIXED + "def test_bad(): assert 1 == 2\n"
    "def test_later(): raise absltest.SkipTest('later')\n"
  )
  assert result.status == 1
  assert result.cases["test_bad"] == ["failure"]
  assert result.cases["test_later"] == ["skipped"]


def test_a_failed_subtest_fails(workspace):
  result = workspace.run(
    sample_tests.MIXED + "class T(absltest.TestCase):\n"
    "  def testParts(self):\n"
    "    with self.subTest('part'): self.fail()\n"
  )
  assert result.status == 1


def test_a_named_case_runs_once(workspace):
  result = workspace.run(
    sample_tests.MIXED + MAIN,
    "SumTest.testFile",
    "--tb",
    "no",
    "SumTest.testFile",
  )
  assert list(result.cases) == ["testFile"]
  assert "1 passed" in result.log


@pytest.mark.parametrize(("arguments", "status"), [([], 1), (["-s"], 0)])
def test_reading_stdin_fails_as_under_pytest(workspace, arguments, status):
  source = "import sys\ndef test_a(): print('live'); sys.stdin.read()"
  result = workspace.run(source, *arguments)
  assert result.status == status
  assert "test_a live" in result.log


@pytest.mark.parametrize(
  "flags", ["--use_ipu_model --tiles=4", "--use_ipu_modle"]
)
def test_an_unknown_flag_fails(workspace, flags):
  result = workspace.run(sample_tests.MIXED, TF_POPLAR_FLAGS=flags)
  assert (result.status, result.cases) == (1, {})
  assert f"flag in TF_POPLAR_FLAGS: {flags.split()[-1]}" in result.log


IMPORTS = "import atexit, os, pytest, signal, sys, time, warnings\n"


GOOD, BAD = "def test_good(): pass\n", "def test_bad(): assert False\n"


STRICT = "filterwarnings = error"


WARNS = "def test_a(): warnings.warn('old')"


FIXTURE = "@pytest.fixture(autouse=True)\ndef broken(): assert False"


@pytest.mark.parametrize(
  ("files", "source"),
  [
    ({"conftest.py": IMPORTS + FIXTURE}, "def test_a(): pass"),
    ({"pytest.ini": f"[pytest]\n{STRICT}"}, WARNS),
    ({".pytest.ini": f"[pytest]\n{STRICT}"}, WARNS),
    ({"tox.ini": f"[pytest]\n{STRICT}"}, WARNS),
    ({"setup.cfg": f"[tool:pytest]\n{STRICT}"}, WARNS),
    ({"pyproject.toml": "[tool.pytest.ini_options]\naddopts='-Werror'"}, WARNS),
    (
      {"pytest.ini": f"[pytest]\n{STRICT}"},
      "def test_a(): type('A', (), {'__del__': lambda _: 1 / 0})()",
    ),
    (
      {"pytest.ini": "[pytest]\naddopts = --doctest-modules"},
      "def test_a():\n  '>>> 1'",
    ),
    (
      {
        "strict.py": IMPORTS + FIXTURE,
        "strict-1.dist-info/METADATA": "Name: strict\nVersion: 1",
        "strict-1.dist-info/entry_points.txt": "[pytest11]\nstrict = strict",
      },
      "def test_a(): pass",
    ),
  ],
  ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_what_configures_pytest_applies(workspace, files, source):
  workspace.write(files)
  disabled = "" if "strict.py" in files else "1"
  result = workspace.run(
    IMPORTS + source, PYTEST_DISABLE_PLUGIN_AUTOLOAD=disabled
  )
  assert result.status == 1 and any(result.cases.values())


@pytest.mark.parametrize(
  ("listed", "status"), [("conftest.py", 1), ("other/conftest.py", 0)]
)
def test_a_conftest_that_bazel_left_out_fails(workspace, listed, status):
  workspace.write({"listing": f"{listed}\n"})
  result = workspace.run(GOOD, **{pytest_files.VARIABLE: "listing"})
  assert result.status == status
  assert ("List it in the target's `data`" in result.log) == bool(status)


def test_an_init_that_bazel_left_out_fails(workspace):
  workspace.write({"listing": "__init__.py\n"})
  result = workspace.run(GOOD, **{pytest_files.VARIABLE: "listing"})
  assert result.status == 1 and "the target's `deps`" in result.log


@pytest.mark.parametrize(("source", "status"), [("ONE = 1", 0), (BAD, 1)])
def test_a_library_need_not_have_cases(workspace, source, status):
  assert workspace.run(source, "--library").status == status
