import importlib

import pytest

from ipu_tensorflow_addons import ipu_model


@pytest.mark.parametrize("pipelined", [False, True])
def test_learns(pipelined):
  ipu_model.install()
  example = importlib.import_module("examples.ipu_digits")
  assert example.train(pipelined, epochs=8) > 0.85
