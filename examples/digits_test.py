from examples import digits
from ipu_tensorflow_addons.testing import marks


@marks.exhaustive
def test_learns():
  accuracy, images = digits.train(epochs=8)
  assert images == 360
  assert accuracy > 0.9
