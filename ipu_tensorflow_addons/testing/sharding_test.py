"""Checks that the shards of a target run every case between them."""

import pytest

from tools.rules import sample_tests


@pytest.fixture
def workspace(tmp_path):
  return sample_tests.Workspace(tmp_path)


SKIP = "pytest.skip()"


def test_shards_of_a_filter(workspace):
  results = [
    workspace.run(
      sample_tests.MIXED,
      TESTBRIDGE_TEST_ONLY="Positive",
      TEST_SHARD_INDEX=str(shard),
      TEST_TOTAL_SHARDS="3",
      TEST_SHARD_STATUS_FILE=str(workspace.path / "sharded"),
    )
    for shard in range(3)
  ]
  assert [result.status for result in results] == [0, 0, 0]
  assert [list(r.cases) for r in results] == [
    ["testPositive0"],
    ["testPositive1"],
    [],
  ]
  assert (workspace.path / "sharded").exists()


@pytest.mark.parametrize(
  ("shard", "last", "status", "cases"),
  [("0", "pass", 0, "abc"), ("0", SKIP, 1, "abcd"), ("1", SKIP, 0, "bd")],
)
def test_the_first_shard_looks_for_a_case_that_passes(
  workspace, shard, last, status, cases
):
  source = f"import pytest\ndef test_a(): {SKIP}\ndef test_b(): {last}\n"
  source += "test_c, test_d = test_a, test_b"
  result = workspace.run(source, TEST_SHARD_INDEX=shard, TEST_TOTAL_SHARDS="2")
  assert result.status == status
  assert {name[-1] for name in result.cases} == set(cases)


def test_cases_that_are_only_numbered_stay_in_one_shard(workspace):
  source = """
import os, pytest
CASES = [(True,), (False,)]
if os.environ["TEST_SHARD_INDEX"] == "1":
  CASES.reverse()
@pytest.mark.parametrize("case", CASES)
def test_a(case): assert case[0]
"""
  result = workspace.run(source, TEST_SHARD_INDEX="0", TEST_TOTAL_SHARDS="2")
  assert result.status == 1


def test_shards_agree_whatever_order_they_collect_in(workspace):
  cases = ["def test_a(): pass\n", "def test_b(): pass\n"]
  first = workspace.run(
    "".join(cases), TEST_SHARD_INDEX="0", TEST_TOTAL_SHARDS="2"
  )
  second = workspace.run(
    "".join(cases[::-1]), TEST_SHARD_INDEX="1", TEST_TOTAL_SHARDS="2"
  )
  assert [*first.cases, *second.cases] == ["test_a", "test_b"]


@pytest.mark.parametrize(("shard", "status"), [("0", 1), ("2", 0)])
def test_a_hardware_shard_may_only_be_empty(workspace, shard, status):
  workspace.fake_sdk()
  source = "import pytest\ndef test_a(): pytest.skip()\ntest_b = test_a"
  shards = {"TEST_SHARD_INDEX": shard, "TEST_TOTAL_SHARDS": "3"}
  result = workspace.run(source, ipus=1, TF_IPU_COUNT="1", **shards)
  assert result.status == status
  assert result.log.endswith("nothing was tested.\n") == bool(status)


@pytest.mark.parametrize(("second", "status"), [("pass", 0), (SKIP, 1)])
def test_the_first_shard_answers_for_every_file(workspace, second, status):
  files = {
    "a_test.py": "def test_a(): pass",
    "b_test.py": f"import pytest\ndef test_b(): {second}",
  }
  result = workspace.run(files, TEST_SHARD_INDEX="0", TEST_TOTAL_SHARDS="2")
  assert (result.status, list(result.cases)) == (status, ["test_a", "test_b"])
