"""Plays seeded sweeps, in which the faults are known."""

import pytest

from ipu_tensorflow_addons.pod import health, results, simulated_sweeps
from ipu_tensorflow_addons.pod.health import Trial
from ipu_tensorflow_addons.pod.inquiry import Inquiry
from ipu_tensorflow_addons.pod.simulated_sweeps import Sweep
from ipu_tensorflow_addons.sdk import hardware


def good(count, ipus=1):
  return [simulated_sweeps.Test(ipus, 1 + i / 10) for i in range(count)]


def failing(count, rate, ipus=1):
  return [test._replace(failure_rate=rate) for test in good(count, ipus)]


def statuses(sweep):
  return [result.status for result in sweep.results]


def attempts(sweep):
  return [attempt for result in sweep.results for attempt in result.attempts]


@pytest.mark.parametrize("reruns", [0, 2])
@pytest.mark.parametrize("bad", range(4))
def test_a_bad_ipu_neither_takes_the_queue_nor_fails_a_test(bad, reruns):
  sweep = Sweep(good(16) + failing(1, 1), 4, {bad: 1}, reruns)
  assert sweep.inquiry.suspect_ipus == [bad]
  assert statuses(sweep) == [*16 * ["passed"], "failed"]
  assert sum(bad in attempt.ipu_ids for attempt in attempts(sweep)) <= 6


def test_an_ipu_that_has_met_only_one_test_is_found():
  inquiry = Inquiry(hardware.aligned_devices(2))
  for test, ipu in [("a", 0), ("b", 1), ("c", 1)]:
    inquiry.add(Trial(test, "", (ipu,), passed=ipu == 1))
  while tests := inquiry.next_round():
    for test in tests:
      ipus = inquiry.choices(test, "", 1)[0].ipus
      inquiry.add(Trial(test, "", ipus, passed=ipus == (1,), is_extra=True))
  assert inquiry.suspect_ipus == [0]


@pytest.mark.parametrize(
  "first_ipus",
  [
    {"blind": 0, "a": 0, "broken": 1, "b": 2, "c": 2, "d": 2, "e": 2},
    {"a": 0, "b": 1, "c": 1, "d": 1, "broken": 1, "blind": 2},
  ],
)
def test_a_broken_test_and_one_that_sees_no_fault_hide_no_ipu(first_ipus):
  inquiry = Inquiry(hardware.aligned_devices(4))

  def run(test, ipu, is_extra=False):
    passed = test == "blind" or (test != "broken" and ipu != 0)
    inquiry.add(Trial(test, "", (ipu,), passed, is_extra=is_extra))

  for test, ipu in first_ipus.items():
    run(test, ipu)
  while tests := inquiry.next_round():
    for test in tests:
      run(test, inquiry.choices(test, "", 1)[0].ipus[0], is_extra=True)
  assert inquiry.suspect_ipus == [0]


@pytest.mark.parametrize("bad", range(8))
def test_the_ipu_at_fault_is_found_within_a_group(bad):
  sweep = Sweep(good(8, ipus=4) + good(2) + good(1, ipus=8), 8, {bad: 1})
  assert sweep.inquiry.suspect_ipus == [bad]
  assert statuses(sweep) == [*10 * ["passed"], "not run"]
  assert f"without the suspect IPU {bad}." in sweep.results[-1].reason


def test_with_no_narrower_test_the_group_is_named():
  sweep = Sweep(good(8, ipus=2), 8, {5: 1})
  assert sweep.inquiry.suspect_ipus == [4, 5]
  assert "One or more of IPUs 4-5" in sweep.inquiry.suspects[0].describe()
  assert set(statuses(sweep)) == {"passed"}


def test_two_bad_ipus_do_not_hide_each_other():
  sweep = Sweep(good(16), 4, {0: 1, 3: 1})
  assert sweep.inquiry.suspect_ipus == [0, 3]
  assert set(statuses(sweep)) == {"passed"}


def test_an_ipu_that_fails_now_and_then_is_mostly_found():
  named = [
    Sweep(good(40), 4, {2: 0.5}, seed=seed).inquiry.suspect_ipus
    for seed in range(20)
  ]
  assert named.count([2]) >= 17
  assert named.count([2]) + named.count([]) == 20


def test_an_ipu_that_breaks_late_is_found():
  inquiry = Inquiry(hardware.aligned_devices(2))
  for number in range(200):
    inquiry.add(Trial(str(number), "", (number % 2,), passed=True))
  for test in "abcdefgh":
    inquiry.add(Trial(test, "", (0,), passed=False, is_extra=True))
    inquiry.add(Trial(test, "", (1,), passed=True))
  assert inquiry.suspect_ipus == [0]


@pytest.mark.parametrize("reruns", [0, 2])
@pytest.mark.parametrize("sound", [0, 12])
def test_broken_tests_make_no_ipu_suspect(sound, reruns):
  broken = failing(8, 1) + failing(3, 1, ipus=2) + failing(1, 1, ipus=4)
  sweep = Sweep(broken + good(sound), 4, {}, reruns)
  assert sweep.inquiry.suspect_ipus == []
  assert statuses(sweep) == 12 * ["failed"] + sound * ["passed"]


def test_flaky_tests_make_no_ipu_suspect():
  for seed in range(20):
    sweep = Sweep(failing(4, 0.5) + good(12), 4, {}, reruns=2, seed=seed)
    assert sweep.inquiry.suspect_ipus == []


def test_an_extra_run_does_not_save_a_flaky_test():
  saved = 0
  for seed in range(20):
    (result,) = Sweep(failing(1, 0.5), 4, {}, seed=seed).results
    assert (result.status == "failed") == (not result.attempts[0].passed)
    saved += "may be flaky" in result.reason
  assert saved


def test_each_rerun_goes_to_other_ipus():
  (result,) = Sweep(failing(1, 1, ipus=2), 8, {}, reruns=3).results
  assert len({attempt.ipu_ids for attempt in result.attempts[:4]}) == 4


def test_tests_that_pass_only_once_make_no_ipu_suspect():
  inquiry = Inquiry(hardware.aligned_devices(4))
  inquiry.add(Trial("flaky", "", (0,), passed=False))
  for test in "abcdefghijkl":
    inquiry.add(Trial(test, "", (1,), passed=True))
  while tests := inquiry.next_round():
    for test in tests:
      ipus = inquiry.choices(test, "", 1)[0].ipus
      inquiry.add(Trial(test, "", ipus, test == "flaky", is_extra=True))
  assert inquiry.suspect_ipus == []


@pytest.mark.parametrize("passes_again", [False, True])
def test_a_strike_needs_a_pass_after_the_failure(passes_again):
  runs = [(1, True), (0, False), (1, passes_again)]
  trials = [Trial("a", "", (ipu,), passed) for ipu, passed in runs]
  (evidence,) = health.weigh(trials, hardware.aligned_devices(1))
  assert len(evidence.strikes) == passes_again


def test_a_sound_sweep_has_no_extra_runs():
  assert len(attempts(Sweep(good(16), 4, {}))) == 16


def test_a_shard_that_passes_is_no_evidence_about_one_that_fails():
  inquiry = Inquiry(hardware.aligned_devices(2))
  for test in "abcdefgh":
    inquiry.add(Trial(test, "first", (0,), passed=False, is_extra=True))
    inquiry.add(Trial(test, "second", (1,), passed=True))
  assert inquiry.suspect_ipus == []


def test_a_pass_with_skips_on_a_suspect_ipu_is_run_again():
  inquiry = Inquiry(hardware.aligned_devices(2))
  inquiry.add(Trial("whole", "", (0,), passed=True))
  inquiry.add(Trial("shy", "", (0,), passed=True, has_skips=True))
  inquiry.add(Trial("shy_elsewhere", "", (1,), passed=True, has_skips=True))
  for test in "abcdefgh":
    inquiry.add(Trial(test, "", (0,), passed=False, is_extra=True))
    inquiry.add(Trial(test, "", (1,), passed=True))
  assert (inquiry.next_round(), inquiry.suspect_ipus) == (["shy"], [0])
  inquiry.add(Trial("shy", "", (1,), True, is_extra=True, has_skips=True))
  assert inquiry.next_round() == []


def test_a_witness_that_skips_gives_way_to_another():
  inquiry = Inquiry(hardware.aligned_devices(2))

  def run(test, ipu, is_extra=False):
    skips = test == "shy" and ipu == 0
    trial = Trial(test, "", (ipu,), skips or ipu == 1, is_extra=is_extra)
    inquiry.add(trial._replace(has_skips=skips, is_evidence=not skips))

  for test, ipu in {"shy": 1, "a": 0, "b": 1, "c": 1}.items():
    run(test, ipu)
  while tests := inquiry.next_round():
    for test in tests:
      run(test, inquiry.choices(test, "", 1)[0].ipus[0], is_extra=True)
  assert inquiry.suspect_ipus == [0]


def one_at_a_time(passes):
  """Returns the inquiry into 40 tests, and how many extra runs it made."""
  inquiry, runs = Inquiry(hardware.aligned_devices(4)), []
  tests = [str(number) for number in range(40)]
  while tests:
    for test in tests:
      ipus = inquiry.choices(test, "", 1)[0].ipus
      runs.append(test)
      passed = passes(len(runs), ipus)
      inquiry.add(Trial(test, "", ipus, passed, is_extra=len(runs) > 40))
    tests = inquiry.next_round()
  return inquiry, len(runs) - 40


def test_an_ipu_that_got_no_test_after_its_failure_is_found():
  inquiry, _ = one_at_a_time(lambda run, ipus: run <= 20 or ipus != (0,))
  assert inquiry.suspect_ipus == [0] and not inquiry.failing_tests


def test_one_witness_clears_an_ipu_whose_last_test_failed():
  inquiry, extra_runs = one_at_a_time(lambda run, ipus: run != 20)
  assert (inquiry.suspect_ipus, extra_runs) == ([], 1)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_pass_that_skips_what_failed_elsewhere_is_no_evidence(order):
  inquiry = Inquiry(hardware.aligned_devices(4))

  def run(test, ipu, is_extra=False):
    passed = test.startswith("broken") == (ipu == 0)
    trial = Trial(test, "", (ipu,), passed, is_extra=is_extra)
    if passed:
      inquiry.add(trial._replace(has_skips=True, skipped_cases=["shy"]))
    else:
      failed = ["shy", "other"] if ipu == 0 else ["shy"]
      inquiry.add(trial._replace(failed_cases=failed))

  for ipu in order:
    run("broken", ipu)
    run("broken_too", ipu)
  for test, ipu in {"a": 0, "b": 2, "c": 2}.items():
    run(test, ipu)
  while tests := inquiry.next_round():
    for test in tests:
      run(test, inquiry.choices(test, "", 1)[0].ipus[0], is_extra=True)
  assert inquiry.suspect_ipus == [0]
  assert sorted(inquiry.failing_tests) == ["broken", "broken_too"]


def test_skips_on_a_suspect_ipu_are_no_hint_that_a_test_is_flaky():
  failure = results.Attempt(False, "It broke.", "", 0, 1, ipu_ids=[1])
  extra = results.Attempt(True, "", "", 1, 2, ipu_ids=[0], is_extra=True)
  extra.has_skips = True
  result = results.Result("a", 1, attempts=[failure, extra])
  result.review([0], "")
  assert (result.status, result.reason) == ("failed", "It broke.")
