from examples import digits


def test_learns():
  accuracy, images = digits.train(epochs=8)
  assert images == 360
  assert accuracy > 0.9
