"""Each row, saved in each format, loads in a new process with no help."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from conformance import reload, table
from conformance.case import LayerCase
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.testing import arrays

FORMATS = ["keras", "h5", "export"] if KERAS_3 else ["h5", "saved_model"]
CASES = [*table.KERAS_LAYERS, *table.OPTIMIZERS]


def model_and_inputs(case):
  if isinstance(case, LayerCase):
    inputs = [
      tf.keras.Input(x.shape[1:], dtype=x.dtype.name) for x in case.inputs
    ]
    outputs = case.outputs(case.make(), *inputs)
    model = tf.keras.Model(inputs if len(inputs) > 1 else inputs[0], outputs)
    arrays.randomize_weights(model)
    return model, case.inputs

  model = tf.keras.Sequential(
    [
      tf.keras.Input((4,)),
      layers.SerialDense(3, 3, "kernel_rows"),
      layers.LayerNormalization(name="norm"),
      tf.keras.layers.Dropout(0.0),  # Stock, with the name of one of ours.
    ]
  )
  model.compile(case.make(), tf.keras.losses.MeanSquaredError())
  data = [arrays.normal(5, 4), arrays.normal(5, 3, seed=1)]
  reload.results(model, data)
  return model, data


@pytest.fixture(scope="module", params=FORMATS)
def saved(request, tmp_path_factory):
  """Returns the directory, and what each model gives without being reloaded."""
  suffix, directory = request.param, tmp_path_factory.mktemp("models")
  expected = {}
  for case in CASES:
    model, inputs = model_and_inputs(case)
    path = directory / f"{case}.{suffix}"
    if suffix == "export":  # Keras 3's SavedModel, which is for inference.
      model.export(str(path), verbose=False)
      model.optimizer, inputs = None, inputs[: len(model.inputs)]
    else:
      model.save(str(path))
    np.savez(path.with_suffix(".inputs.npz"), *inputs)
    expected[str(case)] = reload.results(model, inputs)
  subprocess.run(
    [sys.executable, "-m", reload.__name__, directory, suffix],
    cwd=Path(reload.__file__).parents[1],
    check=True,
  )
  return directory, expected


@pytest.mark.parametrize("name", [str(case) for case in CASES])
def test_it_computes_and_trains_as_if_never_saved(saved, name):
  directory, expected = saved
  error = directory / f"{name}.error"
  assert not error.exists(), error.read_text()
  results = list(np.load(directory / f"{name}.npz").values())
  assert len(results) == len(expected[name])
  for result, value in zip(results, expected[name]):
    assert result.dtype == value.dtype
    np.testing.assert_allclose(result, value, rtol=1e-6, atol=1e-6)
