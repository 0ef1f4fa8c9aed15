"""Picks the test cases that --test_arg, --test_filter and sharding ask for."""

from __future__ import annotations

import difflib
import fnmatch
from typing import Sequence


class SelectionError(Exception):
  """The request matches no case."""


def _is_named(case: str, name: str) -> bool:
  """A name is a case, a class or a method, with or without its parameters."""
  unparameterized = case.partition("[")[0]
  return name in (case, unparameterized, *unparameterized.split("."))


def _matches(case: str, pattern: str) -> bool:
  return pattern in case or fnmatch.fnmatchcase(case, f"*{pattern}*")


def _no_match(what: str, request: str, cases: Sequence[str]) -> SelectionError:
  # Comparing with the method alone too serves those who leave out the class.
  def likeness(case: str) -> float:
    return max(
      difflib.SequenceMatcher(None, request.lower(), part.lower()).ratio()
      for part in (case, case.rpartition(".")[2])
    )

  nearest = sorted(cases, key=likeness, reverse=True)[:3]
  return SelectionError(
    f"No test case matches {what} {request!r}. The nearest names are:\n  "
    + "\n  ".join(nearest)
  )


def select(
  cases: Sequence[str],
  names: Sequence[str] = (),
  test_filter: str = "",
  shard: int = 0,
  shards: int = 1,
) -> list[str]:
  """Returns the cases to run, each once and in their original order.

  Args:
    cases: Every case in the file, as `Class.method` or `function`.
    names: If there are any, only these cases run.
    test_filter: Substrings or glob patterns, separated by spaces or commas.
      If there are any, only cases that match one run.
    shard: Which share of the selected cases to return.
    shards: How many shares there are.
  """
  names = [name.replace("::", ".") for name in names]
  for name in names:
    if not any(_is_named(case, name) for case in cases):
      raise _no_match("--test_arg", name, cases)
  if names:
    cases = [c for c in cases if any(_is_named(c, name) for name in names)]

  patterns = test_filter.replace("::", ".").replace(",", " ").split()
  if patterns:
    matching = [c for c in cases if any(_matches(c, p) for p in patterns)]
    if not matching:
      raise _no_match("--test_filter", test_filter, cases)
    cases = matching
  return list(cases[shard::shards])
