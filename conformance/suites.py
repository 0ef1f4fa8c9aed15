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
  values = list(values)
  quick_names = set(map(str, quick))
  if unknown := quick_names - set(map(str, values)):
    raise ValueError(f"`quick` has {unknown}, which `values` does not.")
  parameters = [
    pytest.param(
      value, marks=() if str(value) in quick_names else marks.exhaustive
    )
    for value in values
  ]
  return pytest.mark.parametrize(argument, parameters, ids=str)
