"""Divides a test's cases between `all_tests` and `exhaustive_tests`.

`all_tests` checks every row's values, gradients, config and saving. Of the
slower properties it takes a sample, and leaves the rest to the other suite.
"""

from __future__ import annotations

from typing import Any, Iterable

import pytest

from ipu_tensorflow_addons.testing import marks


def each(
  argument: str, values: Iterable[Any], *, quick: Iterable[Any]
) -> pytest.MarkDecorator:
  """Parametrizes a test, as exhaustive for all values but the `quick` ones.

  Args:
    argument: The name of the test's argument.
    values: What it takes. Each is named by its `str`.
    quick: The values that `all_tests` runs, or their names.
  """
  by_name = {str(value): value for value in values}
  names = set(map(str, quick))
  if unknown := names - set(by_name):
    raise ValueError(f"`quick` has {unknown}, which are not in {[*by_name]}.")
  return pytest.mark.parametrize(
    argument,
    [
      pytest.param(
        value, id=name, marks=() if name in names else marks.exhaustive
      )
      for name, value in by_name.items()
    ],
  )
