"""Runs pytest with the wheel's plugin, on pods that have a bad IPU."""

from xml.etree import ElementTree

import pytest

from ipu_tensorflow_addons.testing import marks
from ipu_tensorflow_addons.testing.sample_project import (
  COMPUTES,
  ON_4_IPUS,
  ROOT,
  Project,
)


@pytest.fixture
def project(tmp_path):
  return Project(tmp_path)


ON_A_BAD_POD = """
@pytest.fixture(autouse=True)
def ipu_0_is_bad():
  assert "0" not in os.environ["IPU_ADDONS_IPU_IDS"].split(",")

@pytest.mark.ipus(1)
@pytest.mark.parametrize("_", range(8))
def test_good(_): time.sleep(0.02)

@pytest.mark.ipus(2)
def test_broken(): assert False, "It broke."

@pytest.mark.ipus(4)
def test_wide(): pass
"""


@pytest.mark.parametrize(
  "workers", ["", pytest.param("-n 3", marks=marks.exhaustive)]
)
def test_a_bad_ipu_is_told_from_a_bad_case(project, workers):
  arguments = f"--simulate-ipus 4 --ipu-report=out --junitxml=j.xml {workers}"
  log = project.run(ON_A_BAD_POD, arguments, status=1)
  assert "IPU 0 is suspect" in log and "2 failed, 8 passed in" in log
  assert project.report()["pods"][0]["suspect_ipu_ids"] == [0]
  statuses = project.statuses()
  assert statuses.pop("test_broken") == "failed"
  assert statuses.pop("test_wide") == "not run"
  assert list(statuses.values()) == 8 * ["passed"]
  cases = list(ElementTree.parse(project.path / "j.xml").iter("testcase"))
  failures = {c.get("name"): c[0].get("message") for c in cases if len(c)}
  assert (len(cases), len(failures)) == (10, 2)
  assert "It broke." in failures["test_broken"]
  assert "no sound one" in failures["test_wide"]


# It runs a failure again, as versions of pytest-rerunfailures do.
RERUNS = """
from _pytest.runner import runtestprotocol

def pytest_runtest_protocol(item, nextitem):
  for is_last in (False, True):
    is_rerun = False
    for report in runtestprotocol(item, nextitem=nextitem, log=False):
      if report.failed and not is_last:
        report.outcome = "rerun"
      item.ihook.pytest_runtest_logreport(report=report)
      is_rerun |= report.outcome == "rerun"
      if is_rerun and not {logs_teardown}:
        break
    if not is_rerun:
      return True
"""


@pytest.mark.parametrize("logs_teardown", [False, True])
def test_a_plugins_rerun_goes_to_other_ipus(project, logs_teardown):
  project.write("conftest.py", RERUNS.format(logs_teardown=logs_teardown))
  source = "runs = []\n@pytest.mark.ipus(2)\n"
  source += "def test_flaky(): runs.append(1); assert len(runs) > 1\n"
  source += "@pytest.mark.ipus(2)\ndef test_broken(): assert False"
  log = project.run(source, "--simulate-ipus 4 --ipu-report=out", status=1)
  result = project.results()["test_flaky"]
  assert result["status"] == "flaky" and "1 failed, 1 passed, 2 rerun" in log
  assert [a["ipu_ids"] for a in result["attempts"][:2]] == [[0, 1], [2, 3]]


def test_a_fixture_that_failed_on_a_bad_ipu_is_set_up_again(project):
  source = ON_A_BAD_POD.replace("autouse=True", 'autouse=True, scope="module"')
  project.run(source, "--simulate-ipus 4 --ipu-report=out -k good")
  assert project.report()["pods"][0]["suspect_ipu_ids"] == [0]


@marks.exhaustive
def test_one_worker_can_check_the_ipus_while_another_runs(project):
  source = "pytestmark = pytest.mark.ipus(1)\ndef test_a(): assert False\n"
  source += "def test_b(): time.sleep(2)"
  assert "1 failed, 1 passed" in project.run(
    source, "--simulate-ipus 4 -n 2", 1
  )


def test_it_stops_at_the_first_failure_if_it_is_told_to(project):
  log = project.run(ON_A_BAD_POD, "--simulate-ipus 4 -x", status=1)
  assert "= 1 error in" in log


CRASHES = """
@pytest.mark.ipus(1)
@pytest.mark.parametrize("_", range(8))
def test_good(_):
  if os.environ["IPU_ADDONS_IPU_IDS"] == "0":
    os._exit(1)
  time.sleep(0.1)

@pytest.mark.ipus(1)
def test_broken(): os._exit(1)
"""


@marks.exhaustive
def test_a_crash_on_a_bad_ipu_is_not_blamed(project):
  arguments = "--simulate-ipus 4 --ipu-report=out --junitxml=j.xml -n 4"
  log = project.run(CRASHES, arguments, status=1)
  assert "IPU 0 is suspect" in log and "1 failed, 8 passed in" in log
  assert "crashed" in project.results()["test_broken"]["reason"]
  cases = list(ElementTree.parse(project.path / "j.xml").iter("testcase"))
  assert sorted(map(len, cases)) == 8 * [0] + [1]


@marks.exhaustive
@pytest.mark.parametrize(
  "option", ["--max-worker-restart=0", "--dist=loadfile"]
)
def test_a_crash_never_hides_a_failure(project, option):
  source = CRASHES.replace("broken(): os._exit(1)", "broken(): assert False")
  source = source.replace("range(8)", "range(30)")
  project.run(source, f"--simulate-ipus 4 -n 2 {option}", status=1)


def test_a_fixture_that_uses_no_ipus_outlasts_a_failure(project):
  source = """
pytestmark = pytest.mark.ipus(1)
@pytest.fixture(scope="module")
def seen(): return []
def test_a(seen): seen.append(1); assert False
def test_b(seen): assert seen
"""
  assert "1 failed, 1 passed" in project.run(source, "--simulate-ipus 1", 1)


WRONG_FIXTURE = """
pytestmark = pytest.mark.ipus(1)

@pytest.fixture(scope="module")
def answer():
  from ipu_tensorflow_addons.pod import leases
  leases.sign(print)  # As configuring IPUs does.
  return 41 if os.environ["IPU_ADDONS_IPU_IDS"] == "0" else 42

def test_does_not_look(answer): pass

# It fails on IPU 0, so that the next case goes elsewhere.
def test_alone(): assert os.environ["IPU_ADDONS_IPU_IDS"] != "0"

@pytest.mark.parametrize("_", range(6))
def test_looks(request, _): assert request.getfixturevalue("answer") == 42
"""


def test_wrong_numbers_in_a_wider_fixture_are_not_blamed(project):
  log = project.run(WRONG_FIXTURE, "--simulate-ipus 4 --ipu-report=out")
  assert "IPU 0 is suspect" in log and "= 8 passed in" in log
  first = project.results()["test_looks[0]"]["attempts"][0]
  assert first["is_excused"] and first["fixture_ipu_ids"] == [0]
  assert first["ipu_ids"] != [0]


@pytest.mark.parametrize("name", ["answer", "derived"])
def test_a_fixture_is_as_suspect_as_those_that_it_asks_for(project, name):
  source = f"""
@pytest.fixture(scope="module")
def answer(): return compute()
@pytest.fixture(scope="module")
def derived(request): return request.getfixturevalue("answer")
def test_does_not_look({name}): pass
@pytest.mark.parametrize("_", range(6))
def test_looks(derived, _): assert derived == 42
"""
  log = project.run(COMPUTES.format(source), ON_4_IPUS)
  assert "11 passed, 0 flaky" in log


def test_a_failure_in_a_teardown_has_fixtures_set_up_anew(project):
  source = """
@pytest.fixture(scope="module")
def answer(): return compute()
@pytest.fixture
def checked(answer): yield; assert answer == 42
@pytest.mark.parametrize("_", range(2))
def test_looks(checked, _): pass
"""
  project.run(COMPUTES.format(source), ON_4_IPUS)
  assert project.results()["test_looks[1]"]["attempts"][0]["passed"]


def test_a_failure_casts_doubt_on_the_ipus_of_its_fixtures(project):
  source = """
@pytest.fixture(scope="module")
def answer():
  from ipu_tensorflow_addons.pod import leases
  leases.sign(print)
  return 41 if "3" in os.environ["IPU_ADDONS_IPU_IDS"] else 42
@pytest.mark.ipus(4)
def test_does_not_look(answer): pass
@pytest.mark.ipus(1)
@pytest.mark.parametrize("_", range(6))
def test_looks(answer, _): assert answer == 42
"""
  log = project.run(source, ON_4_IPUS)
  assert "IPU 3 is suspect" in log and "7 passed, 0 flaky" in log


needs_subtests = pytest.mark.skipif(
  not hasattr(pytest, "Subtests"), reason="They came with pytest 9."
)


@needs_subtests
def test_only_the_subtests_of_the_try_that_stands_count(project):
  source = """
def test_sound(subtests):
  with subtests.test(): assert compute() == 42
def test_broken(subtests):
  with subtests.test(): assert False
"""
  log = project.run(COMPUTES.format(source), ON_4_IPUS, status=1)
  assert "= 2 failed, 5 passed in" in log  # A subtest, and its case.
  assert "test_broken - contains 1 failed subtest\n" in log


@needs_subtests
@pytest.mark.parametrize("option", ["", "--maxfail=9"])
def test_a_subtest_that_a_plugin_reruns_is_flaky(project, option):
  project.write("conftest.py", RERUNS.format(logs_teardown=True))
  source = """
runs = []
@pytest.mark.ipus(1)
def test_flaky(subtests):
  runs.append(1)
  with subtests.test(): assert len(runs) > 1
  assert len(runs) > 1
"""
  project.run(source, f"{ON_4_IPUS} {option}")
  reason = project.results()["test_flaky"]["reason"]
  assert reason.startswith("1 of 2 attempts failed. assert 1 > 1")


@pytest.mark.parametrize("option", ["--setup-only", "--setup-plan"])
def test_a_case_that_is_only_set_up_has_not_passed(project, option):
  log = project.run(COMPUTES.format(""), f"{ON_4_IPUS} {option}")
  assert "0 passed, 0 flaky, 0 failed, 4 not run" in log


def test_an_extra_run_that_is_interrupted_has_not_passed(project):
  source = """
runs = []
def test_broken():
  runs.append(1)
  assert len(runs) > 1
  raise KeyboardInterrupt
"""
  project.run(COMPUTES.format(source), ON_4_IPUS, status=2)
  result = project.results()["test_broken"]
  assert result["status"] == "failed"
  assert not any(attempt["passed"] for attempt in result["attempts"])


WITH_FAULTS = """
import tensorflow as tf
from ipu_tensorflow_addons.testing import device

@pytest.mark.ipus(1)
@pytest.mark.parametrize("x", range(12))
def test_square(x, monkeypatch):
  # This stands in for pytest-timeout, without the wait.
  monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("It hung."))
  assert device.run(tf.square, float(x)) == x * x
"""


@marks.exhaustive
@marks.needs_built_in_model
def test_each_fault_of_the_simulated_pod_is_found(project):
  log = project.run(
    WITH_FAULTS,
    "--simulate-ipus 4 --ipu-report=out",
    PYTHONPATH=str(ROOT),
    IPU_ADDONS_SIMULATED_FAULTS="0:refuse,1:wrong,2:hang",
  )
  assert "= 12 passed" in log
  assert project.report()["pods"][0]["suspect_ipu_ids"] == [0, 1, 2]


@marks.exhaustive
def test_with_dist_each_a_failure_in_any_worker_stands(project):
  source = """
pytestmark = pytest.mark.ipus(1)
def test_fails_first():
  assert os.environ["PYTEST_XDIST_WORKER"] == "gw1"
  time.sleep(1)
@pytest.mark.parametrize("_", range(20))
def test_good(_): pass
"""
  log = project.run(source, f"{ON_4_IPUS} -n 2 --dist each", status=1)
  assert "20 passed, 0 flaky, 1 failed, 0 not run" in log
