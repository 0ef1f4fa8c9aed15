"""Picks the test cases that --test_arg and --test_filter ask for."""

from __future__ import annotations

import difflib
import fnmatch
import re
from typing import Sequence


class SelectionError(Exception):
  """The request matches no case."""


def _is_named(case: str, name: str) -> bool:
  """A name is a case, a class or a method, with or without its parameters."""
  unparameterized = case.partition("[")[0]
  return name in (case, unparameterized, *unparameterized.split("."))


def _named(cases: Sequence[str], name: str) -> set[str]:
  # absl adds a number or a name to the methods that it parameterizes.
  variant = re.compile(rf"(.*\.)?{re.escape(name)}(\d+|_\w+)")
  found = [case for case in cases if _is_named(case, name)]
  found = found or [c for c in cases if "." in c and variant.fullmatch(c)]
  if not found:
    raise _no_match("--test_arg", name, cases)
  return set(found)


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
) -> list[str]:
  """Returns the cases to run, each once and in their original order.

  Args:
    cases: Every case in the file, as `Class.method` or `function`.
    names: If there are any, only these cases run.
    test_filter: Substrings or glob patterns, separated by spaces or commas.
      If there are any, only cases that match one run.
  """
  if names:
    named = {
      c for name in names for c in _named(cases, name.replace("::", "."))
    }
    cases = [case for case in cases if case in named]

  patterns = test_filter.replace("::", ".").replace(",", " ").split()
  if patterns:
    matching = [c for c in cases if any(_matches(c, p) for p in patterns)]
    if not matching:
      raise _no_match("--test_filter", test_filter, cases)
    cases = matching
  return list(cases)
