"""Checks that a test gets the IPUs that its target declares, and no others."""

import os

import pytest

from tools.rules import sample_tests


@pytest.fixture
def workspace(tmp_path):
  return sample_tests.Workspace(tmp_path)


@pytest.mark.parametrize(
  ("sdk", "variables", "words"),
  [
    (False, {"TF_IPU_COUNT": "16"}, "has no Poplar SDK"),
    (True, {"PATH": os.devnull}, "needs 4 IPUs, but found 0"),
    (True, {"TF_IPU_COUNT": "2"}, "needs 4 IPUs, but found 2"),
    (True, {"TF_POPLAR_FLAGS": "--use_ipu_model"}, "Remove that flag"),
    (True, {"IPU_ADDONS_SIMULATED_IPUS": "4"}, "needs stock TensorFlow"),
    (False, {"IPU_ADDONS_SIMULATED_IPUS": "2"}, "found 2 simulated"),
  ],
)
def test_a_hardware_test_fails_without_hardware(
  workspace, sdk, variables, words
):
  workspace.fake_tensorflow()
  if sdk:
    workspace.fake_sdk()
  result = workspace.run(sample_tests.MIXED, ipus=4, **variables)
  assert (result.status, result.cases) == (1, {})
  assert words in result.log


def test_a_hardware_test_runs_with_enough_ipus(workspace):
  workspace.fake_sdk()
  result = workspace.run(sample_tests.MIXED, ipus=4, TF_IPU_COUNT="16")
  assert result.status == 0
  assert "device: IPU hardware (4 of 16 IPUs)" in result.log


@pytest.mark.parametrize("needed", [2, 8])
def test_the_decorators_must_agree_with_the_target(workspace, needed):
  workspace.fake_sdk()
  source = "from tensorflow.python.ipu import test_utils\n"
  source += f"@test_utils.test_uses_ipus(num_ipus={needed})\ndef test_a(): pass"
  result = workspace.run(source, ipus=4, TF_IPU_COUNT="16")
  assert result.status != 0
  assert f"{needed} IPUs, but its target has `ipus = 4`" in result.log


def test_a_case_that_needs_ipus_fails_in_a_target_with_none(workspace):
  skip = "absltest.SkipTest('Requested 2 IPUs, but only 0 are available.')"
  result = workspace.run(sample_tests.MIXED + f"def test_wide(): raise {skip}")
  assert (result.status, result.cases["test_wide"]) == (1, ["failure"])
  assert "Its target has `ipus = 0`" in result.log


ATTACHES = """
from unittest import mock
from tensorflow.python.ipu import config

def test_attaches():
  config.configure_ipu_system(mock.Mock(select_ipus=[], auto_select_ipus=1))
"""


@pytest.mark.parametrize(("flags", "status"), [("", 1), ("--use_ipu_model", 0)])
def test_a_target_with_no_ipus_never_attaches(workspace, flags, status):
  workspace.fake_sdk()
  result = workspace.run(ATTACHES, TF_POPLAR_FLAGS=flags)
  assert result.status == status
  assert ("its target has `ipus = 0`" in result.log) == bool(status)


@pytest.mark.parametrize(
  ("ipus", "words"),
  [(0, "needs 2 IPUs, but its target"), (2, "1 passed"), (4, "up to 2 IPUs")],
)
def test_a_mark_must_agree_with_the_target(workspace, ipus, words):
  workspace.fake_sdk()
  source = "import pytest\n@pytest.mark.ipus(2)\ndef test_a(): pass"
  result = workspace.run(source, ipus=ipus, TF_IPU_COUNT="16")
  assert words in result.log and (result.status == 0) == (ipus == 2)
