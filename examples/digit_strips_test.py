from examples import digit_strips


def test_error_rate():
  assert digit_strips.edit_distance("kitten", "sitting") == 3
  assert digit_strips.error_rate(["123", "45"], ["13", "455"]) == 2 / 5


def test_learns():
  assert digit_strips.error_rate(*digit_strips.train(steps=250)) < 0.1
