"""From Bazel's options to the sweep's own options."""

import os
from unittest import mock

import pytest

from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.pod import faults, sweep_protocol
from ipu_tensorflow_addons.sdk import hardware
from tools.sweep import ipus, schedule
from tools.sweep.survey import Survey

POD = ipus.Ipus(hardware.aligned_devices(16))
SIMULATED = ("define", "ipu_addons_simulated_ipus=8")


def survey(*options):
  return Survey({}, list(options))


@pytest.mark.parametrize(
  ("value", "seconds"),
  [("7", [7] * 4), ("1,-1,3,4", [1, 300, 3, 4]), ("", [60, 300, 900, 3600])],
)
def test_the_users_timeouts_are_kept(value, seconds):
  found = survey(("test_timeout", "99"), ("test_timeout", value))
  flags = schedule.flags(1, POD, found)
  longer = ",".join(str(s + 604800) for s in seconds)
  assert f"--test_env={sweep_protocol.PATIENCE}=604800" in flags
  assert f"--test_timeout={longer}" in flags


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
    ([SIMULATED, ("test_env", f"{faults.VARIABLE}=8:hang")], 1, "no simulated"),
    ([("remote_executor", "grpc://farm")], None, "largest worker"),
  ],
)
def test_refusals(options, wanted, words):
  with pytest.raises(UserError, match=words):
    find(*options, wanted=wanted)
