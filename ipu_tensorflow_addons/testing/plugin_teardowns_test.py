"""Runs pytest with the wheel's plugin, on fixtures whose teardown fails."""

import pytest

from ipu_tensorflow_addons.testing import marks
from ipu_tensorflow_addons.testing.sample_project import (
  COMPUTES,
  ON_4_IPUS,
  Project,
)


@pytest.fixture
def project(tmp_path):
  return Project(tmp_path)


BROKEN = {
  "in_another_case": """
@pytest.fixture(scope="class")
def leaky(): compute(); yield; assert False, "It leaked."
class TestIt:
  def test_a(self, leaky): pass
  def test_b(self): pass
""",
  "for_one_parameter": """
@pytest.fixture(scope="module", params=[1, 2])
def leaky(request): compute(); yield; assert request.param == 2, "It leaked."
def test_a(leaky): pass
""",
  "by_an_earlier_case": """
@pytest.fixture(scope="class")
def leaky(): compute(); found = []; yield found; assert not found, "It leaked."
class TestIt:
  def test_a(self, request): request.getfixturevalue("leaky").append(1)
  def test_b(self, leaky): pass
""",
  "in_every_run": """
@pytest.fixture(scope="session", autouse=True)
def leaky(): yield; assert False, "It leaked."
def test_a(): pass
def test_b(): pass
""",
  "by_a_case_that_the_bad_ipu_stopped": """
@pytest.fixture(scope="module")
def leaky(): found = []; yield found; assert not found, "It leaked."
def test_a(leaky): assert compute() == 42; leaky.append(1)
def test_b(leaky): pass
""",
  "with_a_setup_that_works_once": """
@pytest.fixture(scope="module")
def leaky(): os.mkdir("work"); yield; assert False, "It leaked."
def test_a(leaky): pass
def test_b(leaky): pass
""",
  "by_a_case_that_works_once": """
@pytest.fixture(scope="module")
def leaky(): found = []; yield found; assert not found, "It leaked."
def test_a(leaky): time.sleep(0.1); os.mkdir("work"); leaky.append(1)
def test_b(leaky): pass
""",
}


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_teardown_is_blamed_and_no_case(project, kind):
  log = project.run(COMPUTES.format(BROKEN[kind]), ON_4_IPUS, status=1)
  assert "IPU 0 is suspect" in log and "= 6 passed, 1 error in" in log
  assert "ERROR at teardown of the fixture leaky" in log
  assert set(project.statuses().values()) == {"passed"}
  problem = "The teardown of the fixture leaky failed: AssertionError: It leak"
  assert project.report()["problem"].startswith(problem)


SOUND = {
  "in_its_last_case": """
@pytest.fixture(scope="class")
def checked(): answer = compute(); yield; assert answer == 42
class TestIt:
  def test_a(self, checked): pass
  def test_b(self, checked): pass
""",
  "in_another_case": """
@pytest.fixture(scope="module")
def checked(): answer = compute(); yield; assert answer == 42
def test_a(checked): pass
def test_b(): pass
""",
  "through_an_earlier_case": """
@pytest.fixture(scope="module")
def checked(): answers = []; yield answers; assert set(answers) == {42}
def test_a(checked): checked.append(compute())
def test_b(checked): checked.append(42)
""",
  "by_causing_a_rerun": """
@pytest.fixture(scope="module")
def counted(): cases = []; yield cases; assert len(cases) == 2
def test_a(counted): counted.append(1); assert compute() == 42
def test_b(counted): counted.append(2)
""",
}


@pytest.mark.parametrize("kind", SOUND)
def test_a_teardown_that_a_bad_ipu_has_failed_is_excused(project, kind):
  log = project.run(COMPUTES.format(SOUND[kind]), ON_4_IPUS)
  assert "IPU 0 is suspect" in log and "= 6 passed in" in log


def test_a_broken_case_does_not_keep_a_teardown_from_being_excused(project):
  source = COMPUTES.format("""
@pytest.fixture(scope="module")
def checked(): answers = []; yield answers; assert 41 not in answers
def test_a(checked): checked.append(compute()); assert checked[-1] == 42
def test_b(): assert compute() == 42
""")
  source += "def test_broken(checked): assert False"
  log = project.run(source, ON_4_IPUS, status=1)
  assert "IPU 0 is suspect" in log and "= 1 failed, 6 passed in" in log


def test_an_error_that_recurs_stands_though_a_case_had_no_ipus(project):
  source = BROKEN["by_a_case_that_the_bad_ipu_stopped"]
  source += "@pytest.mark.ipus(4)\ndef test_wide(leaky): pass"
  log = project.run(COMPUTES.format(source), ON_4_IPUS, status=1)
  assert "= 7 passed, 1 error in" in log and "It leaked." in log


def test_an_error_stands_if_its_cases_cannot_be_replayed(project):
  source = """
@pytest.fixture(scope="module")
def leaky(): found = []; yield found; assert not found, "It leaked."
@pytest.mark.ipus(4)
def test_wide(leaky): leaky.append(1)
"""
  log = project.run(COMPUTES.format(source), ON_4_IPUS, status=1)
  assert "= 5 passed, 1 error in" in log and "It leaked." in log


@pytest.mark.parametrize(
  "option", ["", "-x", pytest.param("-n 1", marks=marks.exhaustive)]
)
def test_on_a_sound_pod_the_error_is_shown_with_its_output(project, option):
  source = """
@pytest.fixture(scope="module")
def leaky(): yield; print("Three are left."); assert False, "It leaked."
@pytest.mark.ipus(1)
def test_a(leaky): open("runs", "a").write("a")
"""
  log = project.run(source, f"{ON_4_IPUS} {option}", status=1)
  assert "1 passed, 1 error in" in log and "\nThree are left.\n" in log
  assert (project.path / "runs").read_text() == "a"


@marks.exhaustive
def test_workers_settle_each_others_errors(project):
  source = COMPUTES.format("""
@pytest.fixture(scope="session", autouse=True)
def checked(): answer = compute(); time.sleep(0.5); yield; assert answer == 42
@pytest.mark.parametrize("_", range(8))
def test_more(_): assert compute() == 42
""")
  log = project.run(source, f"{ON_4_IPUS} -n 3")
  assert "IPU 0 is suspect" in log and "= 12 passed in" in log
