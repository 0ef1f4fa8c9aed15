from examples import digit_strips
from ipu_tensorflow_addons.testing import marks


def test_error_rate():
  assert digit_strips.edit_distance("kitten", "sitting") == 3
  assert digit_strips.error_rate(["123", "45"], ["13", "455"]) == 2 / 5


@marks.exhaustive
def test_learns():
  assert digit_strips.error_rate(*digit_strips.train(steps=250)) < 0.1
