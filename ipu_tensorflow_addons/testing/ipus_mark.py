"""The mark `ipus`, which says how many IPUs a test case needs."""

from __future__ import annotations

import functools
from typing import Any, Callable, NamedTuple

import pytest

from ipu_tensorflow_addons.sdk import hardware

DESCRIPTION = (
  "ipus(count, allow_ipu_model=False): the case needs a group of this many IPUs"
)

MISUSED = (
  "The mark `ipus` takes a whole number above 0, as in `@pytest.mark.ipus(2)`."
)


class Need(NamedTuple):
  """The arguments of a mark. If they are wrong, `ipus` is 0."""

  ipus: int
  allow_ipu_model: bool


def is_on(item: pytest.Item) -> bool:
  """Returns whether a case, or its class or module, has the mark."""
  return item.get_closest_marker("ipus") is not None


def read(item: pytest.Item) -> Need | None:
  """Returns what a case needs, or None if it has no mark."""
  mark = item.get_closest_marker("ipus")
  if mark is None:
    return None
  try:
    return _need(*mark.args, **mark.kwargs)
  except TypeError:
    return Need(0, False)


def _need(count: int, allow_ipu_model: bool = False) -> Need:
  if type(count) is not int or count < 1:
    raise TypeError(count)
  return Need(count, allow_ipu_model)


def add_to_decorators() -> None:
  """Makes the SDK's `test_uses_ipus` mark each case that it decorates."""
  from tensorflow.python.ipu import test_utils

  uses_ipus = test_utils.test_uses_ipus

  @functools.wraps(uses_ipus)
  def marking(num_ipus: int, *args: Any, **kwargs: Any) -> Callable[..., Any]:
    given = {**dict(zip(["allow_ipu_model", "func"], args)), **kwargs}
    mark = pytest.mark.ipus(num_ipus, given.get("allow_ipu_model", False))
    result = uses_ipus(num_ipus, *args, **kwargs)
    if given.get("func") is not None:
      return _with_mark(mark, result)
    return lambda test: _with_mark(mark, result(test))

  marking.__test__ = False  # type: ignore[attr-defined]
  test_utils.test_uses_ipus = marking


def _with_mark(mark: pytest.MarkDecorator, test: Any) -> Any:
  """Marks a test. Calling the mark would take a lambda for an argument."""
  test.pytestmark = [*getattr(test, "pytestmark", []), mark.mark]
  return test


def ipus_wanted_by_skip(report: pytest.TestReport) -> int:
  """Returns how many IPUs a case wanted, if the SDK skipped it for too few."""
  reason = str(report.longrepr) if report.skipped else ""
  found = hardware.SKIPPED_FOR_TOO_FEW.search(reason)
  return int(found[1]) if found else 0
