from conformance import fixtures  # noqa: F401
from examples import ipu_pipeline


def test_trains_to_the_weights_of_the_same_model_unpipelined():
  accuracy, difference = ipu_pipeline.compare(epochs=3)
  assert accuracy > 0.9 and difference < 1e-5
