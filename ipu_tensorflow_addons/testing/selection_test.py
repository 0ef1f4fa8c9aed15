import pytest
from hypothesis import given
from hypothesis import strategies as st

from ipu_tensorflow_addons.testing import properties, selection

CASES = ["A.testAdd", "A.testAddMore", "B.testAdd", "test_f[0.5]", "test_f[1]"]


@pytest.mark.parametrize(
  ("names", "test_filter", "expected"),
  [
    ([], "", CASES),
    (["A.testAdd"], "", ["A.testAdd"]),
    (["A::testAdd", "A.testAdd", "A"], "", CASES[:2]),
    (["testAdd"], "", ["A.testAdd", "B.testAdd"]),
    (["test_f"], "", CASES[3:]),
    (["test_f[0.5]"], "", ["test_f[0.5]"]),
    ([], "More, B.*", ["A.testAddMore", "B.testAdd"]),
    ([], "test_f[1]", ["test_f[1]"]),
    (["A"], "More", ["A.testAddMore"]),
  ],
)
def test_selects(names, test_filter, expected):
  assert selection.select(CASES, names, test_filter) == expected


@pytest.mark.parametrize(
  "request_", [{"names": ["A", "A.testAdMore"]}, {"test_filter": "testaddmore"}]
)
def test_no_match_suggests_the_nearest_first(request_):
  with pytest.raises(selection.SelectionError, match=r"are:\n  A.testAddMore"):
    selection.select(CASES, **request_)


@properties.quick
@given(
  shards=st.integers(1, 8), names=st.lists(st.sampled_from(CASES), min_size=1)
)
def test_shards_share_out_each_case_once(shards, names):
  shares = [
    selection.select(CASES, names, "", i, shards) for i in range(shards)
  ]
  assert sorted(case for share in shares for case in share) == sorted(
    set(names)
  )
  assert max(map(len, shares)) - min(map(len, shares)) <= 1
