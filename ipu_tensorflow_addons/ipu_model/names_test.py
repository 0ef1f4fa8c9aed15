"""Holds the model to its table of the SDK's names."""

import importlib
import inspect
import sys

import pytest

from conformance import fixtures  # noqa: F401
from ipu_tensorflow_addons.ipu_model import names


def is_refused(value):
  return hasattr(value, "_refusal")


@pytest.mark.parametrize("row", names.TABLE, ids=lambda row: row.paths[0])
def test_each_name_is_under_every_path_and_is_as_the_table_says(row):
  paths = [*row.paths, *(f"tensorflow.{x}" for x in row.paths if "keras" in x)]
  modules = list(map(importlib.import_module, paths))
  for path, module in zip(row.paths, modules):
    parent, _, child = path.rpartition(".")
    assert not parent or getattr(sys.modules[parent], child) is module
  for name in row.names or ["Anything"]:
    first, *others = (getattr(module, name) for module in modules)
    assert not row.names or all(other is first for other in others)
    if row.status is names.ESTIMATORS:  # They have tests for either TensorFlow.
      continue
    assert is_refused(first) == isinstance(row.status, names.Refused)
    if is_refused(first):
      with pytest.raises(NotImplementedError) as raised:
        first()
      assert name in str(raised.value) and row.status.instead in str(
        raised.value
      )


def test_the_table_has_everything_that_the_modules_define():
  listed = {
    (path, x) for row in names.TABLE for path in row.paths for x in row.names
  }
  defined = {
    (path, name)
    for path, module in list(sys.modules.items())
    if path.startswith(f"{names.IPU}.")
    for name, value in vars(module).items()
    if (inspect.isfunction(value) or inspect.isclass(value))
    and value.__module__ == module.__name__
    and not name.startswith("_")
  }
  assert len(defined) > 100
  assert {name for _, name in defined - listed} == {
    "current",
    "is_optimizer_v2",
    "stock",
  }  # These are ours.
