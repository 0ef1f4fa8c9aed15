"""Runs the examples in the docstrings."""

import doctest
import importlib
from pathlib import Path

import pytest
import tensorflow as tf

import ipu_tensorflow_addons

PACKAGE = Path(ipu_tensorflow_addons.__file__).parent
MODULES = [
  ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
  for path in sorted(PACKAGE.rglob("*.py"))
  if ">>> " in path.read_text() and not path.name.endswith("_test.py")
]


@pytest.mark.parametrize("name", MODULES)
def test_examples(name):
  failed, attempted = doctest.testmod(
    importlib.import_module(name), extraglobs={"tf": tf}
  )
  assert attempted and not failed
