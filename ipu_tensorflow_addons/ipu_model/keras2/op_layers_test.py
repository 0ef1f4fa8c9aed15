"""TensorFlow's functions on the tensors of a functional model."""

import h5py
import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from ipu_tensorflow_addons.compat import KERAS_3

keras = tf.keras
X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize("name", ["saved", "saved.h5"])
def test_op_layers_make_a_model_that_can_be_saved(tmp_path, name):
  x = keras.Input(3)
  joined = tf.reshape(tf.concat([x, tf.nn.relu(x)], 1), (-1, 6))
  model = keras.Model(x, tf.cast(tf.reduce_sum(joined, axis=1), tf.int32))
  model.save(str(tmp_path / name))
  for each in (model, keras.models.load_model(str(tmp_path / name))):
    assert each(X).numpy().tolist() == [6, 6]


def test_the_ipus_functions_make_op_layers_too():
  with fixtures.strategy().scope():
    x = keras.Input(3)
    model = keras.Model(x, fixtures.ipu.nn_ops.gelu(x))
  np.testing.assert_allclose(model.predict(X, 2), 0.841192, rtol=1e-5)


def test_a_loaded_op_layer_only_computes(tmp_path):
  x, path = keras.Input(3), str(tmp_path / "saved.h5")
  keras.Model(x, tf.nn.relu(x)).save(path)
  with h5py.File(path, "a") as file:
    config = file.attrs["model_config"]
    assert '"nn.relu"' in config
    file.attrs["model_config"] = config.replace('"nn.relu"', '"tuple"')
  if KERAS_3:  # Keras 2 has op layers of its own, which load anything.
    with pytest.raises(ValueError, match=r"tf\.tuple.*safe_mode=False"):
      keras.models.load_model(path)
