"""Exports for serving, against NumPy."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from conformance.fixtures import ipu
from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.testing import arrays, marks

keras = tf.keras
PAIR = [tf.TensorSpec([2])]

SERVE = """
import sys
sys.modules["ipu_tensorflow_addons"] = None  # To import it is an error.
import numpy as np, tensorflow as tf
loaded = tf.saved_model.load("export")
serve = loaded.signatures["serving_default"]
np.save("served", serve(ids=tf.constant(np.load("ids.npy")))["scores"])
"""


def test_a_chain_is_saved_with_its_variables_frozen(tmp_path, capsys):
  scale = tf.Variable(3.0)
  function = ipu.serving.export_single_step(
    lambda x: x * scale,
    tmp_path / "my export",
    10,
    PAIR,
    preprocessing_step=lambda text: tf.strings.to_number(text),
    preprocessing_step_signature=[tf.TensorSpec([2], tf.string)],
    postprocessing_step=tf.function(lambda y: (y + 1, -y), PAIR),
  )
  assert "is an ordinary SavedModel" in capsys.readouterr().err
  scale.assign(0)
  text = tf.constant(["1", "2"])
  assert np.array(function(text)).tolist() == [[4, 7], [-3, -6]]
  loaded = tf.saved_model.load(str(tmp_path / "my export"))
  served = loaded.signatures["serving_default"](text=text)
  assert list(served["output_1"]) == [-3, -6]


def test_a_pipeline_keeps_its_fixed_inputs(tmp_path):
  function = ipu.serving.export_pipeline(
    [lambda scale, x: scale * x, lambda x: x + 1],
    tmp_path,
    4,
    inputs=[np.float32(2)],
    input_dataset=tf.data.Dataset.from_tensors([0.0, 0.0]),
    output_names="y",
  )
  result = fixtures.strategy(2).run(function, [tf.constant([1.0, 2])])
  assert list(result["y"]) == [3, 5]


def test_a_failed_export_loses_nothing(tmp_path):
  (tmp_path / "earlier").touch()

  def export(**options):
    ipu.serving.export_single_step(lambda x: x, tmp_path, 1, PAIR, **options)

  with pytest.raises(ValueError, match="is not empty"):
    export()
  with pytest.raises(ValueError, match="Length of output_names"):
    export(purge_export_dir=True, output_names=["a", "b"])
  assert (tmp_path / "earlier").exists()
  export(purge_export_dir=True)
  assert not (tmp_path / "earlier").exists()


@marks.exhaustive
def test_a_keras_model_is_served_without_our_package(tmp_path):
  with fixtures.strategy(1).scope():
    model = keras.Sequential(
      [
        keras.Input((3,), name="ids", dtype="int32"),
        layers.Embedding(5, 4),
        layers.Dropout(0.5),
        layers.LayerNormalization(epsilon=1e-3),
      ]
    )
    model.compile()
    with pytest.raises(ValueError, match="Not all dimensions"):
      model.export_for_ipu_serving(tmp_path / "export")
    table = arrays.normal(5, 4)
    model.layers[0].set_weights([table])
    model.export_for_ipu_serving(tmp_path / "export", 2, "scores")
  ids = np.int32([[0, 4, 2], [1, 1, 3]])
  np.save(tmp_path / "ids", ids)
  subprocess.run([sys.executable, "-I", "-c", SERVE], cwd=tmp_path, check=True)
  x = table[ids].astype(np.float64)
  centred = x - x.mean(-1, keepdims=True)
  expected = centred / np.sqrt(x.var(-1, keepdims=True) + 1e-3)
  np.testing.assert_allclose(
    np.load(tmp_path / "served.npy"), expected, 0, 1e-5
  )


def test_preprocessing_can_use_a_lookup_table(tmp_path):
  pairs = tf.lookup.KeyValueTensorInitializer(["a", "b"], [1.0, 2.0])
  table = tf.lookup.StaticHashTable(pairs, 0.0)
  ipu.serving.export_single_step(
    lambda x: 2 * x,
    tmp_path,
    1,
    PAIR,
    preprocessing_step=lambda text: table.lookup(text),
    preprocessing_step_signature=[tf.TensorSpec([2], tf.string)],
  )
  loaded = tf.saved_model.load(str(tmp_path))
  assert list(loaded.predict(tf.constant(["b", "c"]))[0]) == [4, 0]
