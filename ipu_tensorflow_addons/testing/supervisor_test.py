"""Checks that a process which ends early, in any way, does not pass."""

import pytest

from tools.rules import sample_tests


@pytest.fixture
def workspace(tmp_path):
  return sample_tests.Workspace(tmp_path)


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
def test_no_way_of_exiting_passes(workspace, source, conftest):
  workspace.write({"conftest.py": IMPORTS + conftest})
  result = workspace.run(IMPORTS + source)
  assert result.status != 0
  assert (workspace.path / "test.xml").exists()


@pytest.mark.parametrize(
  ("hang", "words"),
  [
    ("os.kill(os.getppid(), signal.SIGTERM); time.sleep(60)", "timed out"),
    ("os.kill(os.getpid(), signal.SIGSEGV)", "died of signal 11"),
  ],
)
def test_a_timeout_or_crash_gives_a_stack_and_the_cases(workspace, hang, words):
  bad = "def test_bad(): raise ValueError('\\0')\n"
  result = workspace.run(IMPORTS + GOOD + bad + f"def test_stuck(): {hang}")
  assert result.status == 1 and words in result.log.splitlines()[-1]
  assert 'sample_test.py", line 4 in test_stuck' in result.log
  assert result.cases == {
    "test_good": [],
    "test_bad": ["failure"],
    "test_stuck": ["error"],
  }
