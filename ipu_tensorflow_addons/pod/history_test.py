import concurrent.futures
import contextlib
import sqlite3

import pytest

from ipu_tensorflow_addons.pod import history, provenance, report, results
from ipu_tensorflow_addons.pod.history import History
from ipu_tensorflow_addons.pod.provenance import Provenance


def result(label, tries, seconds=1):
  """Takes a word for each attempt, such as "-0,1" for a failure on a pair."""
  test = results.Result(label, 1)
  for word in tries.split():
    ipus = [int(ipu) for ipu in word[1:].split(",")]
    test.attempts.append(
      results.Attempt(word[0] == "+", "", "", 0, seconds, 0, ipus, "pod", ipus)
    )
  if test.attempts[-1].passed:
    test.conclude_as_passed()
  else:
    test.conclude(results.FAILED)
  return test


@pytest.fixture
def sweep(tmp_path):
  def sweep(*tests, commit="", modified=False, since="", simulated=True):
    draft = report.Draft(tmp_path, "a stack")
    memory = History(tmp_path, "Bazel", simulated)
    memory.begin(Provenance(commit, modified))
    draft.remember_in(memory, since)
    draft.begin(tests, "a pod", simulated)
    return draft.write("")

  return sweep


@pytest.fixture
def stored(tmp_path):
  return lambda: History(tmp_path, "Bazel", True)


def test_each_test_is_compared_with_the_last_sweep_that_ran_it(sweep):
  times = {"slow": 10, "steady": 10, "short": 0.1}
  sweep(result("breaks", "+0"), *(result(k, "+0", s) for k, s in times.items()))
  sweep(result("mended", "-0"), result("broken", "-0"))
  sweep(result("breaks", "-0"), simulated=False)
  content = sweep(
    result("breaks", "-0"),
    result("mended", "+0"),
    result("broken", "-0"),
    result("new", "-0"),
    result("slow", "+0", 16),
    result("steady", "+0", 14),
    result("short", "+0", 2),
  )
  assert content["changes"] == {
    "since": "",
    "compared": 6,
    "newly_failing": ["breaks"],
    "fixed": ["mended"],
    "slower": [{"label": "slow", "before": 10, "now": 16}],
  }


def test_a_named_commit_stands_for_its_unmodified_sweep(sweep):
  sweep(result("a", "+0"), commit="abc")
  sweep(result("a", "-0"), commit="abc", modified=True)
  assert sweep(result("a", "-0"), since="abc")["changes"]["newly_failing"] == [
    "a"
  ]
  content = sweep(result("a", "-0"), since="def")
  assert "no sweep of these tests" in report.describe_changes(content)


def test_flakes_are_counted_for_tests_and_for_ipus(sweep):
  sweep(result("a", "-0,1 +2,3"), result("b", "-1 +2"), result("c", "-3 -2"))
  flakes = sweep(result("a", "+0,1"), result("c", "+1"))["flakes"]
  assert flakes["tests"] == [{"label": "a", "flakes": 1, "sweeps": 2}]
  assert [
    (i["ipu_id"], i["flakes"], i["attempts"]) for i in flakes["ipus"]
  ] == [
    (0, 1, 2),
    (1, 2, 4),
  ]


def test_a_sweep_that_never_ends_has_saved_what_had(stored, tmp_path):
  done, running = result("done", "-0"), results.Result("running", 1)
  memory, draft = stored(), report.Draft(tmp_path, "")
  memory.begin(Provenance())
  draft.remember_in(memory)
  draft.begin([done, running], "", True)
  running.attempts += result("", "-1").attempts
  draft.refresh()
  assert stored().last_failures() == ["done", "running"]
  assert set(stored().flakes_of_ipus()) == {("pod", 0), ("pod", 1)}


def test_sweeps_can_write_at_once(stored):
  def write(name):
    memory = stored()
    memory.begin(Provenance())
    for number in range(10):
      memory.save([result(f"{name}{number}", "+0")])

  with concurrent.futures.ThreadPoolExecutor() as pool:
    list(pool.map(write, "abcd"))
  assert len(stored().latest()) == 40


@pytest.mark.parametrize("limit", ["MAX_SWEEPS", "MAX_ATTEMPTS"])
def test_it_stays_bounded(sweep, stored, monkeypatch, limit):
  monkeypatch.setattr(history, limit, 3)
  for name in "abcdefg":
    sweep(result(name, "+0"))
  assert set("efg") <= set(stored().latest()) <= set("defg")


@pytest.mark.parametrize("keep", [0, 10, 5000])
def test_a_damaged_file_is_replaced(sweep, stored, tmp_path, keep):
  sweep(result("a", "+0"))
  path = tmp_path / history.FILE_NAME
  path.write_bytes(path.read_bytes()[:keep] + b"?" * 30_000)
  sweep(result("b", "-0"))
  assert stored().last_failures() == ["b"]
  assert (tmp_path / f"{history.FILE_NAME}.damaged").exists()


def test_a_later_releases_file_is_left_alone(sweep, tmp_path, capsys):
  path = tmp_path / history.FILE_NAME
  with contextlib.closing(sqlite3.connect(path)) as tables:
    tables.execute("PRAGMA user_version = 2")
  before = path.read_bytes()
  assert sweep(result("a", "+0"))["counts"]["passed"] == 1
  assert path.read_bytes() == before
  assert capsys.readouterr().err.count("a later release") == 1


def test_durations_of_version_1_carry_over(sweep, stored, tmp_path):
  old = tmp_path / ".sweep-durations.json"
  old.write_text(
    '\ufeff{"version": 1,\r\n"seconds": {"a": 1, "b": 2}}', "utf-8"
  )
  assert stored().durations() == {"a": 1, "b": 2}
  sweep(result("b", "+0", 3.5))
  old.unlink()
  assert stored().durations() == {"a": 1, "b": 3.5}


@pytest.mark.parametrize(
  "text",
  [
    "",
    "[]",
    pytest.param("[" * 100_000, id="nested"),
    pytest.param(f'{{"version": 1, "seconds": {{"a": {10**400}}}}}', id="huge"),
    '{"version": 2, "seconds": {}}',
    '{"version": 1, "seconds": {"a": NaN}}',
  ],
)
def test_other_durations_are_ignored(stored, tmp_path, capsys, text):
  (tmp_path / ".sweep-durations.json").write_text(text)
  assert stored().durations() == {}
  assert "is ignored" in capsys.readouterr().err


def test_the_command_is_kept_without_its_credentials(tmp_path):
  words = "sweep //a --remote_header=A=1 --test_env B=2 --x=grpc://me:3@farm -c"
  assert provenance.of(tmp_path, words.split()).command == (
    "sweep //a --remote_header=... --test_env ... --x=grpc://...@farm -c"
  )
