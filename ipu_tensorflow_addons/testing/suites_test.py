"""Checks that each case is in exactly one of the two suites."""

import pytest

from tools.rules import sample_tests


@pytest.fixture
def workspace(tmp_path):
  return sample_tests.Workspace(tmp_path)


IMPORTS = "import pytest\nfrom ipu_tensorflow_addons.testing import marks\n"
QUICK = "def test_quick(): pass\n"
SLOW = "@marks.exhaustive\ndef test_slow(): pass\n"
SIZES = """
@pytest.mark.parametrize("n", [1, pytest.param(9, marks=marks.exhaustive)])
def test_size(n): pass
"""
FILES = {
  "a_test.py": IMPORTS + QUICK + SLOW + SIZES,
  "b_test.py": IMPORTS + "pytestmark = marks.exhaustive\ndef test_file(): pass",
}


@pytest.mark.parametrize(
  ("share", "cases"),
  [
    ("unmarked", ["test_quick", "test_size[1]"]),
    ("marked", ["test_slow", "test_size[9]", "test_file"]),
  ],
)
def test_a_target_reports_only_its_own_cases(workspace, share, cases):
  result = workspace.run(FILES, f"--suite-share={share}", "--strict-markers")
  assert (result.status, result.cases) == (0, {name: [] for name in cases})


def test_a_target_may_be_wholly_exhaustive(workspace):
  result = workspace.run(IMPORTS + SLOW, "--suite-share=exhaustive")
  assert (result.status, result.cases) == (0, {"test_slow": []})


@pytest.mark.parametrize(
  ("source", "share", "advice"),
  [
    (QUICK + SLOW, "quick", '`exhaustive = "some"`'),
    (QUICK + SLOW, "exhaustive", '`exhaustive = "some"`'),
    (SLOW, "quick", '`exhaustive = "all"`'),
    (SLOW, "unmarked", '`exhaustive = "all"`'),
    (QUICK, "marked", "Remove the target's `exhaustive`"),
    (QUICK, "exhaustive", "Remove the target's `exhaustive`"),
  ],
)
def test_a_target_that_does_not_fit_its_marks_fails(
  workspace, source, share, advice
):
  result = workspace.run(IMPORTS + source, f"--suite-share={share}")
  assert (result.status, result.cases) == (1, {})
  assert advice in result.log.splitlines()[-1]


@pytest.mark.parametrize(
  ("share", "name", "advice"),
  [("unmarked", "test_slow", "Add"), ("marked", "test_quick", "Remove")],
)
def test_asking_for_the_other_suites_case_fails(workspace, share, name, advice):
  result = workspace.run(FILES, f"--suite-share={share}", name)
  assert (result.status, result.cases) == (1, {})
  assert f"in the other suite. {advice} `.exhaustive`" in result.log
