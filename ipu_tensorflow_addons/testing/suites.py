"""Divides a Bazel target's cases between `all_tests` and `exhaustive_tests`.

A case with the mark `exhaustive` belongs to the second suite, and any other to
the first. Bazel cannot see marks, so `ipu_py_test` says how many of its cases
have one. Each target checks that against the cases that it finds, so that no
case can be in neither suite.
"""

from __future__ import annotations

import enum

import pytest

from ipu_tensorflow_addons.testing import selection


class Share(enum.Enum):
  """The cases that a target runs. `ipu_py_test` passes one of the values."""

  QUICK = "quick"  # No case is marked, and the target runs them all.
  UNMARKED = "unmarked"  # The target NAME of `exhaustive = "some"`.
  MARKED = "marked"  # Its twin, NAME.exhaustive.
  EXHAUSTIVE = "exhaustive"  # `exhaustive = "all"`.

  def has(self, item: pytest.Item) -> bool:
    """Returns whether the target runs this case."""
    return _is_marked(item) == (self in (Share.MARKED, Share.EXHAUSTIVE))

  def how_to_run_the_rest(self) -> str:
    """Returns a sentence that points to the target's twin."""
    if self is Share.UNMARKED:
      return "Add `.exhaustive` to the target's name."
    return "Remove `.exhaustive` from the target's name."


def _is_marked(item: pytest.Item) -> bool:
  return item.get_closest_marker("exhaustive") is not None


def check(share: Share, items: list[pytest.Item]) -> None:
  """Raises SelectionError unless the target's `exhaustive` fits its cases."""
  marked = [item for item in items if _is_marked(item)]
  if not marked:
    fitting = [Share.QUICK]
    problem = "No case is marked exhaustive. Remove the target's `exhaustive`."
  elif len(marked) == len(items):
    fitting = [Share.EXHAUSTIVE]
    problem = (
      'Every case is marked exhaustive. Give the target `exhaustive = "all"`.'
    )
  else:
    fitting = [Share.UNMARKED, Share.MARKED]
    problem = (
      f"Some cases are marked exhaustive, such as {marked[0].nodeid}. Give the "
      'target `exhaustive = "some"`.'
    )
  if share not in fitting:
    raise selection.SelectionError(problem)
