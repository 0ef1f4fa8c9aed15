"""From Bazel's options and earlier durations to the sweep's own options."""

import os
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.pod import packing, sweep_protocol
from ipu_tensorflow_addons.sdk import hardware
from ipu_tensorflow_addons.testing import properties
from tools.sweep import ipus, schedule
from tools.sweep.survey import Survey

POD = ipus.Ipus(hardware.aligned_devices(16))
SIMULATED = ("define", "ipu_addons_simulated_ipus=8")


def survey(*options, version=(9, 0)):
  return Survey(version, {}, list(options))


def busiest(scheduled, seconds):
  return max(
    sum(seconds[test] for test in scheduled if ipu in scheduled[test].ipus)
    for ipu in range(16)
  )


def test_a_long_test_gets_an_ipu_to_itself():
  seconds = {"long": 30, "a": 10, "b": 10, "c": 10}
  sizes = {"long": 1, "a": 8, "b": 8, "c": 8}
  assert busiest(packing.schedule(sizes, seconds, POD.devices), seconds) == 30


@properties.quick
@given(st.lists(st.floats(1, 100), min_size=1, max_size=80))
def test_equal_sizes_are_within_grahams_bound(times):
  seconds = {str(i): time for i, time in enumerate(times)}
  scheduled = packing.schedule(dict.fromkeys(seconds, 4), seconds, POD.devices)
  assert {len(device.ipus) for device in scheduled.values()} == {4}
  slack = max(times) + 0.3 * len(times) / 4
  assert busiest(scheduled, seconds) <= sum(times) / 4 + slack


@pytest.mark.parametrize(("known", "scheduled"), [(0, 0), (7, 0), (8, 10)])
def test_a_schedule_needs_most_durations(known, scheduled):
  sizes = {f"//a:{i}": 2 for i in range(10)}
  seconds = dict.fromkeys(list(sizes)[:known], 5)
  (one,) = schedule.invocations(sizes, POD, survey(), seconds)
  assert "--local_resources=ipu=16" in one.flags
  assert (
    sum("ipu_addons_schedule//a:" in flag for flag in one.flags) == scheduled
  )


def test_repeated_runs_are_not_kept_to_one_device():
  found = survey(("runs_per_test", "16"))
  (one,) = schedule.invocations({"//a:a": 1}, POD, found, {"//a:a": 5})
  assert one.method == "as IPUs come free"


def test_one_tests_device_is_not_taken_for_anothers():
  (one,) = schedule.invocations({"//a:b=c": 1}, POD, survey(), {"//a:b=c": 5})
  assert one.flags[-1] == "--define=ipu_addons_schedule//a:b:c=0,0"


def test_an_old_bazel_gets_a_run_for_each_size():
  sizes = {"a": 2, "b": 16, "c": 2}
  runs = schedule.invocations(sizes, POD, survey(version=(6, 5)), {})
  assert [(run.targets, run.flags[-2]) for run in runs] == [
    (["b"], "--jobs=1"),
    (["a", "c"], "--jobs=8"),
  ]


@pytest.mark.parametrize(
  ("value", "seconds"),
  [("7", [7] * 4), ("1,-1,3,4", [1, 300, 3, 4]), ("", [60, 300, 900, 3600])],
)
def test_the_users_timeouts_are_kept(value, seconds):
  found = survey(("test_timeout", "99"), ("test_timeout", value))
  (one,) = schedule.invocations({"a": 1}, POD, found, {})
  longer = ",".join(str(s + 14400) for s in seconds)
  assert f"--test_env={sweep_protocol.PATIENCE}=14400" in one.flags
  assert f"--test_timeout={longer}" in one.flags


def test_the_survey_tells_incompatible_targets_from_unbuilt_ones():
  found = Survey.from_events(
    [
      {"id": {"targetCompleted": {"label": label}}, "aborted": {"reason": why}}
      for label, why in [("//a:a", "SKIPPED"), ("//a:b", "NO_BUILD")]
    ]
  )
  assert found.incompatible == {"//a:a"}


def find(*options, wanted=None):
  with mock.patch.dict(os.environ, {"PATH": os.devnull}, clear=True):
    return ipus.find(survey(*options), wanted)


def test_the_option_wins_over_the_variable_and_that_over_the_pod():
  claim = ("test_env", "TF_IPU_COUNT=4")
  assert str(find(SIMULATED)) == "8 simulated IPUs"
  assert str(find(SIMULATED, claim)) == "4 simulated IPUs"
  assert str(find(SIMULATED, claim, wanted=1)) == "1 simulated IPU"


def test_the_tests_variables_count_but_do_not_become_ours(tmp_path):
  with mock.patch.dict(os.environ, clear=True):
    pod = ("test_env", f"IPU_ADDONS_POD={tmp_path}")
    found = ipus.find(survey(SIMULATED, pod), None)
    assert not os.environ
  assert found.lock_directory == tmp_path


@pytest.mark.parametrize(
  ("options", "wanted", "words"),
  [
    ([], None, "No IPUs were found.*--simulate-ipus"),
    ([], 16, "No IPUs were found"),
    ([SIMULATED], 16, "--ipus is 16, but there are only 8 simulated"),
    ([SIMULATED, ("test_env", "TF_IPU_COUNT=x")], None, "whole number"),
    ([("test_env", "TF_POPLAR_FLAGS=--use_ipu_model")], 1, "Remove that flag"),
    ([("remote_executor", "grpc://farm")], None, "largest worker"),
  ],
)
def test_refusals(options, wanted, words):
  with pytest.raises(UserError, match=words):
    find(*options, wanted=wanted)
