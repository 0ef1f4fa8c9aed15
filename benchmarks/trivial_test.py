"""The least that a test can do, for measuring what running one costs."""

from absl.testing import absltest


class TrivialTest(absltest.TestCase):
  def testSum(self):
    self.assertEqual(1 + 1, 2)


if __name__ == "__main__":
  absltest.main()
