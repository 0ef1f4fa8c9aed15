"""Converts each layer to each format, and checks the guide's table."""

import os
import re
import subprocess
import sys

import keras
import numpy as np
import pytest
from checkout import ROOT

from ipu_tensorflow_addons.cli.convert import conversion, proof, runtimes
from ipu_tensorflow_addons.keras import layers

FORMATS = ["keras", "saved_model", "onnx", "tflite"]
ROW = re.compile(r"^\| `(\w+)`[^|]*\| ((?:yes|no) .*) \|$", re.MULTILINE)
# By the first layer of each row, whether it has a stock equal, and each format.
TABLE = {
  name: [cell == "yes" for cell in cells.split(" | ")]
  for name, cells in ROW.findall((ROOT / "docs/migrating.md").read_text())
}
RANDOM = np.random.default_rng(0)
SAMPLE = {
  "x": RANDOM.normal(size=(3, 5, 4)).astype("float32"),
  "ids": np.int32([[1, 2, 3, 2, 1], [3, 1, 0, 0, 0], [2, 2, 1, 0, 0]]),
  "lengths": np.int32([3, 2, 3]),
}
RUN_ELSEWHERE = """
import importlib.util, sys, keras, numpy as np
absent = ["tensorflow", "ipu_tensorflow_addons"]
assert not any(map(importlib.util.find_spec, absent))
model = keras.saving.load_model("stock.keras")
outputs = model.predict(dict(np.load("sample.npz")))
np.savez("outputs", **outputs)
"""


def with_equals(x, ids, lengths):
  words = layers.Embedding(4, 4, mask_zero=True)(ids)
  block = layers.EffectiveTransformer(4, 1, True, 2, 2, feed_forward_size=3)
  state = layers.GRU(2, reset_after=False, time_major=True)(
    keras.ops.transpose(x, (1, 0, 2))
  )
  backwards = layers.GRU(2, return_sequences=True, go_backwards=True)
  return {
    "LSTM": layers.LSTM(2, "tanh", "hard_sigmoid")(
      layers.LSTM(2, return_sequences=True)(words)
    ),
    "GRU": backwards(words, initial_state=state),  # It starts in the padding.
    "Embedding": words,
    "GroupNormalization": layers.GroupNorm(2)(x),
    "InstanceNormalization": layers.InstanceNorm()(words),
    "LayerNormalization": layers.LayerNorm()(words),
    "SerialDense": layers.SerialDense(2, 2, "kernel_rows", "relu")(x),
    "Dense": layers.Dense(2)(x),
    "Dropout": layers.Dropout(0.5)(x),
    "EffectiveTransformer": block([x, lengths]),
    "RecomputationCheckpoint": layers.RecomputationCheckpoint()(x + 1),
    "AssumeEqualAcrossReplicas": layers.AssumeEqualAcrossReplicas()(x + 2),
  }


def eight_bits(x, ids, lengths):
  packed = layers.ConvertToF8()(x, 128)
  return [layers.Dense(2)(packed), layers.ConvertFromF8()(packed)]


def ctc_loss(x, ids, lengths):
  data = keras.ops.transpose(x, (1, 0, 2))
  return layers.CTCLoss(from_logits=True)(ids, data, lengths - 1, lengths + 2)


def ctc_decoders(x, ids, lengths):
  data = keras.ops.transpose(x, (1, 0, 2))
  kinds = (layers.CTCInferenceLayer, layers.CTCPredictionsLayer)
  return keras.tree.flatten(
    [kind(0, 4, from_logits=True)(data, lengths) for kind in kinds]
  )


WITH_NO_EQUAL = {
  "ConvertToF8": eight_bits,
  "CTCLoss": ctc_loss,
  "CTCInferenceLayer": ctc_decoders,
}


def saved(make, folder):
  inputs = {
    name: keras.Input(x.shape[1:], dtype=x.dtype.name, name=name)
    for name, x in SAMPLE.items()
  }
  model = keras.Model(inputs, make(**inputs))
  for weight in model.trainable_weights:
    weight.assign(RANDOM.normal(size=weight.shape))
  model.save(folder / "old.keras")
  np.savez(folder / "sample.npz", **SAMPLE)
  return model


@pytest.fixture
def convert(tmp_path, monkeypatch):
  """Converts in this process, which saves starting TensorFlow for each cell."""

  def call(worker, module, function, request):
    try:
      return runtimes.run(request)
    except ValueError as error:
      raise proof.isolation.Failure(str(error), "") from None

  monkeypatch.setattr(proof.isolation.Worker, "call", call)
  files = {
    "old": tmp_path / "old.keras",
    "sample": tmp_path / "sample.npz",
    "scratch": tmp_path,
  }
  request = {
    "keep": [],
    "hand_on_masks": False,
    "source": None,
    **{k: str(v) for k, v in files.items()},
  }
  return lambda format_, stock: conversion.convert(
    {**request, "format": format_, "stock": stock}
  )


def test_the_table_has_every_layer(tmp_path):
  rows = {*saved(with_equals, tmp_path).output, *WITH_NO_EQUAL}
  assert rows == set(TABLE)
  assert all(all(TABLE[name]) for name in rows - set(WITH_NO_EQUAL))
  page = (
    (ROOT / "docs/migrating.md")
    .read_text()
    .replace("`LSTM", "`PopnnLSTM")
    .replace("`GRU", "`PopnnGRU")
  )
  assert all(
    f"`{getattr(layers, name).__name__}`" in page for name in layers.__all__
  )


@pytest.mark.parametrize("stock", [False, True])
@pytest.mark.parametrize("format_", FORMATS)
def test_the_layers_that_have_equals(convert, tmp_path, format_, stock):
  model = saved(with_equals, tmp_path)
  _, report = convert(format_, stock)
  assert [x["name"] for x in report["outputs"]] == sorted(model.output)


@pytest.mark.parametrize("stock", [False, True])
def test_onnx_takes_a_layer_distributed_over_any_length(
  convert, tmp_path, stock
):
  ids = keras.Input((None,), dtype="int32", name="ids")
  x = keras.layers.Embedding(4, 4, mask_zero=True)(ids)
  for layer in (layers.LayerNormalization(), keras.layers.Dense(3, "softmax")):
    x = keras.layers.TimeDistributed(layer)(x)
  keras.Model(ids, x).save(tmp_path / "old.keras")
  np.savez(tmp_path / "sample.npz", ids=SAMPLE["ids"])
  convert("onnx", stock)


@pytest.mark.parametrize("name", WITH_NO_EQUAL)
def test_the_layers_that_have_none(convert, tmp_path, name):
  saved(WITH_NO_EQUAL[name], tmp_path)
  with pytest.raises(ValueError, match=f"no stock equal.*{name}"):
    convert("keras", True)
  results = [False]
  for format_ in FORMATS:
    try:
      results.append(bool(convert(format_, False)))
    except ValueError as error:
      print(error)
      results.append(False)
  assert results == TABLE[name]


@pytest.mark.parametrize("back_end", ["jax", "torch"])
def test_a_stock_model_runs_on_another_back_end(
  convert, other_back_ends, tmp_path, back_end
):
  expected = saved(with_equals, tmp_path).predict(SAMPLE)
  os.rename(convert("keras", True)[0], tmp_path / "stock.keras")
  subprocess.run(
    [other_back_ends, "-I", "-c", RUN_ELSEWHERE],
    cwd=tmp_path,
    env={**os.environ, "KERAS_BACKEND": back_end},
    check=True,
  )
  actual = np.load(tmp_path / "outputs.npz")
  for name, values in expected.items():
    np.testing.assert_allclose(actual[name], values, 1e-4, 1e-4, err_msg=name)


EXPORT = """
import numpy as np
from tensorflow import keras
from tensorflow.python import ipu
from ipu_tensorflow_addons.keras import layers
config = ipu.config.IPUConfig()
config.auto_select_ipus = 1
config.configure_ipu_system()
with ipu.ipu_strategy.IPUStrategy().scope():
  x = keras.Input((5, 4), name="x")
  model = keras.Model(x, layers.LayerNorm()(layers.LSTM(3)(x)))
  model.compile()
  model.export_for_ipu_serving("export", 3, "y")
np.save("expected", model(np.load("sample.npz")["x"]))
"""
SERVE = """
import importlib.util, numpy as np, tensorflow as tf
assert not importlib.util.find_spec("ipu_tensorflow_addons")
loaded = tf.saved_model.load("export")
y = loaded.signatures["serving_default"](x=np.load("sample.npz")["x"])["y"]
np.testing.assert_allclose(y, np.load("expected.npy"), 1e-4, 1e-4)
"""


def test_an_export_for_serving_needs_only_tensorflow(only_tensorflow, tmp_path):
  np.savez(tmp_path / "sample.npz", **SAMPLE)
  (tmp_path / "export.py").write_text(EXPORT)
  run = [sys.executable, "-m", "ipu_tensorflow_addons", "run", "export.py"]
  subprocess.run(
    run, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(ROOT)}, check=True
  )
  subprocess.run([only_tensorflow, "-I", "-c", SERVE], cwd=tmp_path, check=True)
