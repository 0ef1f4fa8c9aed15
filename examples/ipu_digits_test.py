import pytest

from conformance import fixtures  # noqa: F401
from examples import ipu_digits
from ipu_tensorflow_addons.testing import marks


@marks.exhaustive
@pytest.mark.parametrize("pipelined", [False, True])
def test_learns(pipelined):
  assert ipu_digits.train(pipelined, epochs=8) > 0.85
