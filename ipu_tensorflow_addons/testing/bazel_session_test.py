"""Checks that a target which has tested nothing does not pass."""

import pytest

from ipu_tensorflow_addons.testing import pytest_files
from tools.rules import sample_tests


@pytest.fixture
def workspace(tmp_path):
  return sample_tests.Workspace(tmp_path)


@pytest.mark.parametrize(
  ("source", "arguments", "words"),
  [
    (
      sample_tests.MIXED,
      ["SumTest.testFiel"],
      "nearest names are:\n  SumTest.testFile",
    ),
    ("def tset_sum(): pass", [], "The nearest names are: tset_sum"),
    ("class SumTest:\n  def test_a(self): pass", [], "are: SumTest.test_a"),
    (sample_tests.MIXED, ["-k", "absent"], "No test case matches 'absent'"),
    (sample_tests.MIXED, ["--help"], "pytest was made to exit"),
    ("", [], "sample_test.py has no tests"),
    ("import missing_module", [], "No module named 'missing_module'"),
    ("import pytest\ndef test_a(): pytest.skip()", [], "nothing was tested"),
    ("import pytest\npytest.importorskip('absent')", [], "nothing was tested"),
  ],
)
def test_fails_when_nothing_is_tested(workspace, source, arguments, words):
  result = workspace.run(source, *arguments)
  assert result.status != 0
  assert words in result.log


@pytest.mark.parametrize(("ipus", "status"), [(0, 0), (1, 1)])
def test_an_expected_failure_tests_no_hardware(workspace, ipus, status):
  workspace.fake_sdk()
  source = "import pytest\ndef test_a(): pytest.xfail()"
  assert workspace.run(source, ipus=ipus, TF_IPU_COUNT="1").status == status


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
def test_subtests_count_as_cases_would(workspace, parts, ipus, status):
  workspace.fake_sdk()
  result = workspace.run(SUBTESTS.format(*parts), ipus=ipus, TF_IPU_COUNT="1")
  assert result.status == status
  assert result.log.endswith("nothing was tested.\n") == bool(status)


PASSES = "def test_a(): pass\n"
SKIPS = "import pytest\ndef test_b(): pytest.skip()\n"
FAILS = "def test_b(): assert False\n"


@pytest.mark.parametrize(
  ("second", "words"),
  [
    (FAILS, "1 failed, 1 passed"),
    ("import absent", "No module named 'absent'"),
    ("", "b_test.py has no tests"),
    (SKIPS, "Every case of b_test.py was skipped"),
    (
      "import pytest\npytest.importorskip('absent')",
      "of b_test.py was skipped",
    ),
  ],
)
def test_one_file_does_not_answer_for_another(workspace, second, words):
  result = workspace.run({"a_test.py": PASSES, "b_test.py": second})
  assert result.status != 0
  assert words in result.log


@pytest.mark.parametrize(("helper", "status"), [("ONE = 1", 0), (FAILS, 1)])
def test_a_helper_that_is_named_like_a_test_may_be_empty(
  workspace, helper, status
):
  result = workspace.run({"a_test.py": PASSES, "test_helper.py": helper})
  assert result.status == status


@pytest.mark.parametrize(
  ("arguments", "test_filter"),
  [(["a_test"], ""), (["a_test.test_a"], ""), ([], "a_test")],
)
def test_one_file_can_be_picked(workspace, arguments, test_filter):
  files = {
    "a_test.py": PASSES,
    "b_test.py": "def test_a(): assert False",
    "c_test.py": SKIPS,
  }
  result = workspace.run(files, *arguments, TESTBRIDGE_TEST_ONLY=test_filter)
  assert (result.status, result.cases) == (0, {"test_a": []})


def test_each_file_needs_the_conftest_of_its_folder(workspace):
  workspace.write({"listing": "b/conftest.py\n"})
  files = {"a/a_test.py": PASSES, "b/b_test.py": PASSES}
  result = workspace.run(files, **{pytest_files.VARIABLE: "listing"})
  assert result.status == 1 and "b/conftest.py applies" in result.log
