"""Runs pytest with the wheel's plugin, on cases that skip on a bad IPU."""

from xml.etree import ElementTree

import pytest

from ipu_tensorflow_addons.testing.sample_project import (
  COMPUTES,
  ON_4_IPUS,
  Project,
)


@pytest.fixture
def project(tmp_path):
  return Project(tmp_path)


SKIPS = {
  "an_expected_failure": """
@pytest.mark.xfail(strict=True)
def test_hidden(): assert compute() == 42
""",
  "a_skip": """
def test_hidden():
  if compute() != 42: pytest.skip("No IPU works.")
  assert False
""",
  "a_skip_in_a_wider_fixture": """
@pytest.fixture(scope="module")
def ipu():
  if compute() != 42: pytest.skip("No IPU works.")
def test_first(ipu): pass
def test_alone(): assert compute() == 42
def test_hidden(ipu): assert False
""",
}


@pytest.mark.parametrize("kind", SKIPS)
def test_a_bad_ipu_hides_no_failure_behind(project, kind):
  log = project.run(COMPUTES.format(SKIPS[kind]), ON_4_IPUS, status=1)
  assert "IPU 0 is suspect" in log and "1 failed, 0 not run" in log
  result = project.results()["test_hidden"]
  assert result["status"] == "failed" and "flaky" not in result["reason"]


def test_a_skip_that_no_bad_ipu_caused_is_run_again_once(project):
  source = """
def test_skips(): pytest.skip("Not today.")
@pytest.mark.skip
def test_is_marked(): pass
@pytest.mark.xfail(strict=True)
def test_passes_only_on_0(): assert compute() == 41
"""
  log = project.run(COMPUTES.format(source), f"{ON_4_IPUS} --junitxml=j.xml")
  assert "= 4 passed, 2 skipped, 1 xfailed in" in log
  results = list(project.results().values())[:3]
  assert [result["status"] for result in results] == 3 * ["not run"]
  assert [len(result["attempts"]) for result in results] == [2, 0, 2]
  assert len(ElementTree.parse(project.path / "j.xml").find("testsuite")) == 7


def test_a_skip_that_is_left_with_no_sound_group_is_not_run(project):
  source = "@pytest.mark.ipus(4)\ndef test_wide(): pytest.skip()"
  log = project.run(COMPUTES.format(source), ON_4_IPUS, status=1)
  assert "1 failed, 4 passed in" in log and "no sound one" in log


def test_a_skip_by_a_decorator_needs_no_sound_group(project):
  source = """
import unittest
@pytest.mark.ipus(4)
class Some(unittest.TestCase):
  @unittest.skipIf(True, "Not here.")
  def test_wide(self): pass
@pytest.mark.ipus(4)
@unittest.skip("Not here.")
class All(unittest.TestCase):
  def test_wide(self): pass
"""
  log = project.run(COMPUTES.format(source), ON_4_IPUS)
  assert "IPU 0 is suspect" in log and "= 4 passed, 2 skipped in" in log
