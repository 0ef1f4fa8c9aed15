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


def test_a_method_stands_for_absls_variants_of_it():
  cases = ["A.testP0", "A.testP1", "A.testPQ", "A.testN_a", "A.testN_b"]
  assert selection.select(cases, ["A.testP"]) == cases[:2]
  assert selection.select(cases, ["testN"]) == cases[3:]


@pytest.mark.parametrize(
  ("name", "expected"),
  [
    ("a_test", [0, 1]),
    ("A.testAdd", [0, 2]),
    ("test_f[1]", [1]),
    ("b_test.A", [2]),
  ],
)
def test_the_file_may_be_named_or_left_out(name, expected):
  cases = ["a_test.A.testAdd", "a_test.test_f[1]", "b_test.A.testAdd"]
  assert selection.select(cases, [name]) == [cases[i] for i in expected]


@properties.quick
@given(names=st.lists(st.sampled_from(CASES), min_size=1))
def test_each_named_case_comes_once_and_in_order(names):
  assert selection.select(CASES, names) == sorted(set(names), key=CASES.index)
