"""Picks the test cases that --test_arg and --test_filter ask for."""

from __future__ import annotations

import difflib
import fnmatch
import re
from typing import Sequence


class SelectionError(Exception):
  """A target has no case to run, or not the cases that it should have."""


def _is_named(case: str, name: str) -> bool:
  """Returns whether `name` names the case, or its file, class or method."""
  if "[" in name:
    return case == name or case.endswith(f".{name}")
  unparameterized = case.partition("[")[0]
  return f".{name}." in f".{unparameterized}."


def _named(cases: Sequence[str], name: str) -> set[str]:
  """Returns the cases that one --test_arg names."""
  found = {case for case in cases if _is_named(case, name)}
  if not found:
    # absl adds a number or a name to the methods that it parameterizes.
    variant = re.compile(rf"(.*\.)?{re.escape(name)}(\d+|_\w+)")
    found = {case for case in cases if "." in case and variant.fullmatch(case)}
  if not found:
    raise _no_match("--test_arg", name, cases)
  return found


def _matches_any(case: str, patterns: Sequence[str]) -> bool:
  return any(
    pattern in case or fnmatch.fnmatchcase(case, f"*{pattern}*")
    for pattern in patterns
  )


def _no_match(flag: str, request: str, cases: Sequence[str]) -> SelectionError:
  """Returns an error that suggests the cases most like the request."""

  def likeness(case: str) -> float:
    # The method alone is compared too, for those who leave out the class.
    return max(
      difflib.SequenceMatcher(None, request.lower(), part.lower()).ratio()
      for part in (case, case.rpartition(".")[2])
    )

  nearest = sorted(cases, key=likeness, reverse=True)[:3]
  return SelectionError(
    f"No test case matches {flag} {request!r}. The nearest names are:\n  "
    + "\n  ".join(nearest)
  )


def select(
  cases: Sequence[str],
  names: Sequence[str] = (),
  test_filter: str = "",
) -> list[str]:
  """Returns the cases to run, each once and in their original order.

  Args:
    cases: Every case of the target, as `Class.method` or `function`. In a
      target of several files, the file comes first: `rnn_test.Class.method`.
    names: If there are any, only these cases run.
    test_filter: Substrings or glob patterns, separated by spaces or commas.
      If there are any, only cases that match one run.

  Raises:
    SelectionError: If a name, or the whole filter, matches no case.
  """
  if names:
    named: set[str] = set()
    for name in names:
      named |= _named(cases, name.replace("::", "."))
    cases = [case for case in cases if case in named]

  patterns = test_filter.replace("::", ".").replace(",", " ").split()
  if patterns:
    matching = [case for case in cases if _matches_any(case, patterns)]
    if not matching:
      raise _no_match("--test_filter", test_filter, cases)
    cases = matching
  return list(cases)
