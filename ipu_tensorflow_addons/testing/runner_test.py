"""Runs the runner on small files, with the variables that Bazel sets."""

import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ipu_tensorflow_addons.testing import marks, runner
from tools.configure import mock_sdk

ROOT = Path(runner.__file__).parents[2]

MIXED = """
from absl.testing import absltest, parameterized

class SumTest(parameterized.TestCase):
  def testFile(self):
    self.assertEqual(self.create_tempfile(content="a").read_text(), "a")

  @parameterized.parameters(1, 2)
  def testPositive(self, x):
    self.assertGreater(x, 0)

def test_plain():
  assert True
"""
MAIN = 'if __name__ == "__main__":\n  absltest.main()\n'
SKIP = "pytest.skip()"
ALL_CASES = ["testFile", "testPositive0", "testPositive1", "test_plain"]


@pytest.fixture
def run(tmp_path):
  def run(source, *arguments, ipus=0, **variables):
    (tmp_path / "sample_test.py").write_text(source)
    xml = tmp_path / "test.xml"
    xml.unlink(missing_ok=True)
    result = subprocess.run(
      [
        sys.executable,
        "-Bm",
        runner.__name__,
        "sample_test.py",
        str(ipus),
        *arguments,
      ],
      cwd=tmp_path,
      env={
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # They are slow to start.
        "PYTHONPATH": str(ROOT),
        "TEST_TMPDIR": str(tmp_path),
        "XML_OUTPUT_FILE": str(xml),
        **variables,
      },
      stdin=subprocess.DEVNULL,
      stdout=subprocess.PIPE,
      stderr=subprocess.STDOUT,
      text=True,
    )
    cases = ElementTree.parse(xml).iter("testcase") if xml.exists() else []
    result.cases = {c.get("name"): [part.tag for part in c] for c in cases}
    return result

  return run


@pytest.fixture
def fake_tensorflow(tmp_path):
  """Shadows TensorFlow with an empty one. Returns where its `ipu` would be."""
  (tmp_path / "tensorflow/python").mkdir(parents=True)
  (tmp_path / "tensorflow/__init__.py").touch()
  return tmp_path / "tensorflow/python/ipu"


@pytest.fixture
def fake_sdk(fake_tensorflow):
  fake_tensorflow.mkdir()
  for name, source in mock_sdk.IPU_MODULES.items():
    (fake_tensorflow / name).write_text(source)


@pytest.mark.parametrize("source", [MIXED, MIXED + MAIN], ids=["bare", "main"])
def test_runs_absl_and_pytest_cases(run, source):
  result = run(source)
  assert result.returncode == 0
  assert result.cases == {name: [] for name in ALL_CASES}
  stack, device = result.stdout.splitlines()[:2]
  assert stack.startswith("stack: ") and "TensorFlow 2." in stack
  assert device == "device: host, portable back end"


def test_reports_each_outcome(run):
  result = run(
    MIXED + "def test_bad(): assert 1 == 2\n"
    "def test_later(): raise absltest.SkipTest('later')\n"
  )
  assert result.returncode == 1
  assert result.cases["test_bad"] == ["failure"]
  assert result.cases["test_later"] == ["skipped"]


def test_a_failed_subtest_fails(run):
  result = run(
    MIXED + "class T(absltest.TestCase):\n"
    "  def testParts(self):\n"
    "    with self.subTest('part'): self.fail()\n"
  )
  assert result.returncode == 1


def test_a_named_case_runs_once(run):
  result = run(
    MIXED + MAIN, "SumTest.testFile", "--tb", "no", "SumTest.testFile"
  )
  assert list(result.cases) == ["testFile"]
  assert "1 passed" in result.stdout


def test_shards_of_a_filter(run, tmp_path):
  results = [
    run(
      MIXED,
      TESTBRIDGE_TEST_ONLY="Positive",
      TEST_SHARD_INDEX=str(shard),
      TEST_TOTAL_SHARDS="3",
      TEST_SHARD_STATUS_FILE=str(tmp_path / "sharded"),
    )
    for shard in range(3)
  ]
  assert [result.returncode for result in results] == [0, 0, 0]
  assert [list(r.cases) for r in results] == [
    ["testPositive0"],
    ["testPositive1"],
    [],
  ]
  assert (tmp_path / "sharded").exists()


@pytest.mark.parametrize(
  ("source", "arguments", "words"),
  [
    (MIXED, ["SumTest.testFiel"], "nearest names are:\n  SumTest.testFile"),
    ("def tset_sum(): pass", [], "The nearest names are: tset_sum"),
    ("class SumTest:\n  def test_a(self): pass", [], "are: SumTest.test_a"),
    (MIXED, ["-k", "absent"], "No test case matches 'absent'"),
    (MIXED, ["--help"], "pytest was made to exit"),
    ("", [], "sample_test.py has no tests"),
    ("import missing_module", [], "No module named 'missing_module'"),
    ("import pytest\ndef test_a(): pytest.skip()", [], "nothing was tested"),
    ("import pytest\npytest.importorskip('absent')", [], "nothing was tested"),
  ],
)
def test_fails_when_nothing_is_tested(run, source, arguments, words):
  result = run(source, *arguments)
  assert result.returncode != 0
  assert words in result.stdout


@pytest.mark.parametrize(
  ("shard", "last", "status", "cases"),
  [("0", "pass", 0, "abc"), ("0", SKIP, 1, "abcd"), ("1", SKIP, 0, "bd")],
)
def test_the_first_shard_looks_for_a_case_that_passes(
  run, shard, last, status, cases
):
  source = f"import pytest\ndef test_a(): {SKIP}\ndef test_b(): {last}\n"
  source += "test_c, test_d = test_a, test_b"
  result = run(source, TEST_SHARD_INDEX=shard, TEST_TOTAL_SHARDS="2")
  assert result.returncode == status
  assert {name[-1] for name in result.cases} == set(cases)


def test_cases_that_are_only_numbered_stay_in_one_shard(run):
  source = """
import os, pytest
CASES = [(True,), (False,)]
if os.environ["TEST_SHARD_INDEX"] == "1":
  CASES.reverse()
@pytest.mark.parametrize("case", CASES)
def test_a(case): assert case[0]
"""
  result = run(source, TEST_SHARD_INDEX="0", TEST_TOTAL_SHARDS="2")
  assert result.returncode == 1


def test_shards_agree_whatever_order_they_collect_in(run):
  cases = ["def test_a(): pass\n", "def test_b(): pass\n"]
  first = run("".join(cases), TEST_SHARD_INDEX="0", TEST_TOTAL_SHARDS="2")
  second = run(
    "".join(cases[::-1]), TEST_SHARD_INDEX="1", TEST_TOTAL_SHARDS="2"
  )
  assert [*first.cases, *second.cases] == ["test_a", "test_b"]


@pytest.mark.parametrize(("ipus", "status"), [(0, 0), (1, 1)])
def test_an_expected_failure_tests_no_hardware(run, fake_sdk, ipus, status):
  source = "import pytest\ndef test_a(): pytest.xfail()"
  assert run(source, ipus=ipus, TF_IPU_COUNT="1").returncode == status


SUBTESTS = """
import pytest, unittest

class PartsTest(unittest.TestCase):
  def testParts(self):
    with self.subTest(1): {}
    with self.subTest(2): {}
"""


@pytest.mark.parametrize(
  ("parts", "ipus", "status"),
  [
    (["self.skipTest('')"] * 2, 0, 1),
    (["pytest.xfail()"] * 2, 0, 0),
    (["pytest.xfail()"] * 2, 1, 1),
    (["pass", "pass"], 1, 0),
  ],
)
def test_subtests_count_as_cases_would(run, fake_sdk, parts, ipus, status):
  result = run(SUBTESTS.format(*parts), ipus=ipus, TF_IPU_COUNT="1")
  assert result.returncode == status
  assert result.stdout.endswith("nothing was tested.\n") == bool(status)


@pytest.mark.parametrize(("arguments", "status"), [([], 1), (["-s"], 0)])
def test_reading_stdin_fails_as_under_pytest(run, arguments, status):
  source = "import sys\ndef test_a(): print('live'); sys.stdin.read()"
  result = run(source, *arguments)
  assert result.returncode == status
  assert "test_a live" in result.stdout


@pytest.mark.parametrize(("shard", "status"), [("0", 1), ("2", 0)])
def test_a_hardware_shard_may_only_be_empty(run, fake_sdk, shard, status):
  source = "import pytest\ndef test_a(): pytest.skip()\ntest_b = test_a"
  shards = {"TEST_SHARD_INDEX": shard, "TEST_TOTAL_SHARDS": "3"}
  result = run(source, ipus=1, TF_IPU_COUNT="1", **shards)
  assert result.returncode == status
  assert result.stdout.endswith("nothing was tested.\n") == bool(status)


IMPORTS = "import atexit, os, pytest, signal, sys, time, warnings\n"
GOOD, BAD = "def test_good(): pass\n", "def test_bad(): assert False\n"


@pytest.mark.parametrize(
  ("source", "conftest"),
  [
    (BAD + "def test_z(): pytest.exit('', returncode=0)", ""),
    (GOOD + "def test_z(): pytest.exit('', returncode=0)\n" + BAD, ""),
    (GOOD + "def test_z(): pytest.exit('', returncode=5)", ""),
    (GOOD + "def test_z(): sys.exit(0)", ""),
    (GOOD + "def test_z(): os._exit(0)", ""),
    (GOOD + "def test_z(): os.execlp('/bin/true', 'true')", ""),
    (GOOD + "sys.exit(0)", ""),
    (GOOD + "atexit.register(os._exit, 3)", ""),
    (BAD + "atexit.register(os._exit, 0)", ""),
    (GOOD, "sys.exit(0)"),
    (GOOD + BAD, "def pytest_sessionfinish(session): session.exitstatus = 0"),
    (GOOD + BAD, "def pytest_unconfigure(): sys.exit(0)"),
  ],
)
def test_no_way_of_exiting_passes(run, tmp_path, source, conftest):
  (tmp_path / "conftest.py").write_text(IMPORTS + conftest)
  result = run(IMPORTS + source)
  assert result.returncode != 0
  assert (tmp_path / "test.xml").exists()


@pytest.mark.parametrize(
  ("hang", "words"),
  [
    ("os.kill(os.getppid(), signal.SIGTERM); time.sleep(60)", "timed out"),
    ("os.kill(os.getpid(), signal.SIGSEGV)", "died of signal 11"),
  ],
)
def test_a_timeout_or_crash_gives_a_stack_and_the_cases(run, hang, words):
  bad = "def test_bad(): raise ValueError('\\0')\n"
  result = run(IMPORTS + GOOD + bad + f"def test_stuck(): {hang}")
  assert result.returncode == 1 and words in result.stdout.splitlines()[-1]
  assert 'sample_test.py", line 4 in test_stuck' in result.stdout
  assert result.cases == {
    "test_good": [],
    "test_bad": ["failure"],
    "test_stuck": ["error"],
  }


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
def test_what_configures_pytest_applies(run, tmp_path, files, source):
  for name, text in files.items():
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
  disabled = "" if "strict.py" in files else "1"
  result = run(IMPORTS + source, PYTEST_DISABLE_PLUGIN_AUTOLOAD=disabled)
  assert result.returncode == 1 and any(result.cases.values())


@pytest.mark.parametrize(
  ("listed", "status"), [("conftest.py", 1), ("other/conftest.py", 0)]
)
def test_a_conftest_that_bazel_left_out_fails(run, tmp_path, listed, status):
  (tmp_path / "listing").write_text(f"{listed}\n")
  result = run(GOOD, **{runner.PYTEST_FILES: "listing"})
  assert result.returncode == status
  assert ("List it in the target's `data`" in result.stdout) == bool(status)


def test_an_init_that_bazel_left_out_fails(run, tmp_path):
  (tmp_path / "listing").write_text("__init__.py\n")
  result = run(GOOD, **{runner.PYTEST_FILES: "listing"})
  assert result.returncode == 1 and "the target's `deps`" in result.stdout


@pytest.mark.parametrize(("source", "status"), [("ONE = 1", 0), (BAD, 1)])
def test_a_library_need_not_have_cases(run, source, status):
  assert run(source, "--library").returncode == status


@marks.needs_built_in_model
def test_without_an_sdk_the_model_is_the_built_in_one(run):
  source = "from tensorflow.python import ipu\n"
  source += "def test_model(): assert ipu.utils.running_on_ipu_model()"
  result = run(source, TF_POPLAR_FLAGS="--use_ipu_model")
  assert result.returncode == 0
  assert "device: the built-in IPU model" in result.stdout


@pytest.mark.parametrize(
  "flags", ["--use_ipu_model --tiles=4", "--use_ipu_modle"]
)
def test_an_unknown_flag_fails(run, flags):
  result = run(MIXED, TF_POPLAR_FLAGS=flags)
  assert (result.returncode, result.cases) == (1, {})
  assert f"flag in TF_POPLAR_FLAGS: {flags.split()[-1]}" in result.stdout


@pytest.mark.parametrize(
  ("sdk", "variables", "words"),
  [
    (False, {"TF_IPU_COUNT": "16"}, "has no Poplar SDK"),
    (True, {"PATH": os.devnull}, "needs 4 IPUs, but found 0"),
    (True, {"TF_IPU_COUNT": "2"}, "needs 4 IPUs, but found 2"),
    (True, {"TF_POPLAR_FLAGS": "--use_ipu_model"}, "Remove that flag"),
    (True, {"IPU_ADDONS_SIMULATED_IPUS": "4"}, "needs stock TensorFlow"),
    (False, {"IPU_ADDONS_SIMULATED_IPUS": "2"}, "found 2 simulated"),
  ],
)
def test_a_hardware_test_fails_without_hardware(
  run, fake_tensorflow, sdk, variables, words
):
  if sdk:
    fake_tensorflow.mkdir()
  result = run(MIXED, ipus=4, **variables)
  assert (result.returncode, result.cases) == (1, {})
  assert words in result.stdout


def test_a_hardware_test_runs_with_enough_ipus(run, fake_sdk):
  result = run(MIXED, ipus=4, TF_IPU_COUNT="16")
  assert result.returncode == 0
  assert "device: IPU hardware (4 of 16 IPUs)" in result.stdout


@pytest.mark.parametrize("needed", [2, 8])
def test_the_decorators_must_agree_with_the_target(run, fake_sdk, needed):
  source = "from tensorflow.python.ipu import test_utils\n"
  source += f"@test_utils.test_uses_ipus(num_ipus={needed})\ndef test_a(): pass"
  result = run(source, ipus=4, TF_IPU_COUNT="16")
  assert result.returncode != 0
  assert f"{needed} IPUs, but its target has `ipus = 4`" in result.stdout


def test_a_case_that_needs_ipus_fails_in_a_target_with_none(run):
  skip = "absltest.SkipTest('Requested 2 IPUs, but only 0 are available.')"
  result = run(MIXED + f"def test_wide(): raise {skip}")
  assert (result.returncode, result.cases["test_wide"]) == (1, ["failure"])
  assert "Its target has `ipus = 0`" in result.stdout


ATTACHES = """
from unittest import mock
from tensorflow.python.ipu import config

def test_attaches():
  config.configure_ipu_system(mock.Mock(select_ipus=[], auto_select_ipus=1))
"""


@pytest.mark.parametrize(("flags", "status"), [("", 1), ("--use_ipu_model", 0)])
def test_a_target_with_no_ipus_never_attaches(run, fake_sdk, flags, status):
  result = run(ATTACHES, TF_POPLAR_FLAGS=flags)
  assert result.returncode == status
  assert ("its target has `ipus = 0`" in result.stdout) == bool(status)


ON_A_POD = """
from tensorflow.python import ipu

def configure(**options):
  config = ipu.config.IPUConfig()
  config.from_dict(options)
  config.configure_ipu_system()

def test_two_devices(): configure(auto_select_ipus=[1, 2])
def test_too_many(): configure(auto_select_ipus=8)
def test_too_many_by_id(): configure(select_ipus=14)
def test_anothers_device(): configure(select_ipus=0)
def test_skips(): ipu.test_utils.skip_if_not_enough_ipus(None, 16)
"""


@marks.needs_built_in_model
def test_a_test_is_kept_to_its_reserved_ipus(run, tmp_path):
  result = run(
    ON_A_POD,
    ipus=4,
    IPU_ADDONS_POD=str(tmp_path),
    IPU_ADDONS_RESERVED_IPUS="4 5 6 7",
    IPU_ADDONS_SIMULATED_IPUS="8",
  )
  assert "device: simulated pod (4 of 8 IPUs)" in result.stdout
  assert result.stdout.count("Failed: This test configures 8 IPUs") >= 2
  assert re.findall(r"simulated IPUs (.*)\.", result.stdout) == [
    "[6]",
    "[4, 5]",
  ]
  assert result.cases == {
    "test_two_devices": [],
    "test_too_many": ["failure"],
    "test_too_many_by_id": ["failure"],
    "test_anothers_device": ["failure"],
    "test_skips": ["failure"],
  }
