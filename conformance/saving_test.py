"""Each row, saved in each format, loads in a new process with no help."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import suites, table
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.keras import layers, optimizers
from ipu_tensorflow_addons.testing import arrays, marks
from ipu_tensorflow_addons.testing.checks import behaviour, serialization


@pytest.fixture(scope="module")
def process():
  with serialization.new_process() as process:
    yield process


@pytest.fixture(
  params=["first_format", pytest.param("other_formats", marks=marks.exhaustive)]
)
def check(request, process):
  """Checks a model in Keras's own format, or in all the others."""

  def check(model, inputs):
    trial = serialization.Trial(model, inputs, custom_objects={})
    first, *others = trial.formats
    assert len(others) >= 2
    trial.check(process, [first] if request.param == "first_format" else others)

  return check


def new_model(case):
  inputs = [
    tf.keras.Input(x.shape[1:], dtype=x.dtype.name) for x in case.inputs
  ]
  model = tf.keras.Model(inputs, case.outputs(case.make(), *inputs))
  model.compile(optimizers.AdamIpuOptimizer(0.01, m_dtype=tf.float16))
  return model


def train(model, case):
  return behaviour.train(model, case.tensors, targets=None, training=False)


def trained_model(case):
  model = new_model(case)
  arrays.randomize_weights(model)
  train(model, case)
  return model


@pytest.mark.parametrize("case", table.KERAS_LAYERS, ids=str)
def test_keras_layers(case, check):
  check(trained_model(case), list(case.inputs))


@suites.each("case", table.KERAS_LAYERS, quick=["SerialDense"])
def test_training_goes_on_from_weights_alone(case, tmp_path):
  model, copy = trained_model(case), new_model(case)
  path = str(tmp_path / ("a.weights.h5" if KERAS_3 else "a"))
  model.save_weights(path)
  copy.load_weights(path)
  for found, expected in zip(train(copy, case), train(model, case)):
    np.testing.assert_array_equal(found, expected)
  assert copy.optimizer.iterations.numpy() == model.optimizer.iterations.numpy()


class V1Module(tf.Module):
  def __init__(self, case):
    layer = case.built()
    self.weights = list(layer.weights)
    self.outputs = lambda inputs: case.outputs(layer, *inputs)

  def __call__(self, inputs):
    return self.outputs(inputs)


@pytest.mark.parametrize("case", [c for c in table.LAYERS if c.is_v1], ids=str)
def test_v1_layers(case, process):
  trial = serialization.Trial(V1Module(case), list(case.inputs))
  assert trial.check(process) == ["export"]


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
  check(model, arrays.normal(5, 4, seed=2))
