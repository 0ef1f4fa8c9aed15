"""Each row, saved in each format, loads in a new process with no help."""

import pytest
import tensorflow as tf

from conformance import table
from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.testing import arrays, serialization


@pytest.fixture(scope="module")
def check():
  with serialization.new_process() as process:
    yield lambda model, inputs: serialization.Trial(
      model, inputs, custom_objects={}
    ).check(process)


@pytest.mark.parametrize("case", table.KERAS_LAYERS, ids=str)
def test_keras_layers(case, check):
  inputs = [
    tf.keras.Input(x.shape[1:], dtype=x.dtype.name) for x in case.inputs
  ]
  model = tf.keras.Model(inputs, case.outputs(case.make(), *inputs))
  arrays.randomize_weights(model)
  assert len(check(model, list(case.inputs))) >= 3


class V1Module(tf.Module):
  def __init__(self, case):
    layer = case.built()
    self.weights = list(layer.weights)
    self.outputs = lambda inputs: case.outputs(layer, *inputs)

  def __call__(self, inputs):
    return self.outputs(inputs)


@pytest.mark.parametrize("case", [c for c in table.LAYERS if c.is_v1], ids=str)
def test_v1_layers(case, check):
  assert check(V1Module(case), list(case.inputs)) == ["export"]


@pytest.mark.parametrize("case", table.OPTIMIZERS, ids=str)
def test_optimizers(case, check):
  model = tf.keras.Sequential(
    [
      tf.keras.Input((4,)),
      layers.SerialDense(3, 3, "kernel_rows"),
      layers.LayerNormalization(name="norm"),
      tf.keras.layers.Dropout(0.0),  # Stock, with the name of one of ours.
    ]
  )
  model.compile(case.make(), tf.keras.losses.MeanSquaredError())
  for _ in range(2):
    model.train_on_batch(arrays.normal(5, 4), arrays.normal(5, 3, seed=1))
  assert len(check(model, arrays.normal(5, 4, seed=2))) >= 3
