"""Inference is the default, and repeats, however a layer is run or exported."""

import dataclasses
import importlib.util

import numpy as np
import pytest
import tensorflow as tf
from tensorflow import keras

from conformance import suites, table
from conformance.case import assert_all_close, is_float
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.testing import marks


def dropout_rates(case):
  endings = ("rate", "dropout", "dropout_prob")
  return {name: 0.5 for name in case.defaults if name.endswith(endings)}


def with_dropout(case):
  """Returns the row with all its dropout on, and nothing said of training."""
  arguments = {**case.arguments, **dropout_rates(case)}
  return dataclasses.replace(case, arguments=arguments, training=None)


CASES = [with_dropout(case) for case in table.KERAS_LAYERS]
each_case = pytest.mark.parametrize("case", CASES, ids=str)
each_random_case = suites.each(
  "case", filter(dropout_rates, CASES), quick=["Dropout"]
)


def outputs_in(mode, case, layer):
  return dataclasses.replace(case, training=mode).outputs(layer, *case.tensors)


def functional(case, layer):
  inputs = [
    keras.Input(batch_shape=x.shape, dtype=x.dtype.name, name=f"input_{n}")
    for n, x in enumerate(case.inputs)
  ]
  return keras.Model(inputs, case.outputs(layer, *inputs))


def subclassed(case, layer):
  class Model(keras.Model):
    def __init__(self):
      super().__init__()
      self.inner = layer

    def call(self, inputs):
      return case.outputs(self.inner, *inputs)

  return Model()


@each_case
def test_a_plain_call_is_inference(case):
  layer = case.built()
  wanted = outputs_in(False, case, layer)
  assert_all_close(outputs_in(None, case, layer), wanted, 0)


@each_random_case
@pytest.mark.parametrize("make", [functional, subclassed])
def test_a_model_drops_out_only_in_training(case, make):
  layer = case.built()
  model, wanted = make(case, layer), outputs_in(False, case, layer)
  assert_all_close(model(case.tensors), wanted, case.tolerance)
  assert_all_close(model.predict_on_batch(case.tensors), wanted, case.tolerance)
  trained = tf.nest.flatten(model(case.tensors, training=True))
  assert not np.allclose(trained[0], wanted[0], atol=1e-3)


@each_random_case
def test_a_saved_model_serves_inference(case, tmp_path):
  layer = case.built()
  model = functional(case, layer)
  model(case.tensors)
  (model.export if KERAS_3 else model.save)(str(tmp_path))
  loaded = tf.saved_model.load(str(tmp_path))
  served = loaded.signatures["serving_default"](
    **{f"input_{n}": x for n, x in enumerate(case.tensors)}
  )
  assert_all_close(served, outputs_in(False, case, layer), case.tolerance)


@marks.exhaustive
@pytest.mark.skipif(
  not (KERAS_3 and importlib.util.find_spec("tf2onnx")),
  reason="It needs Keras 3, tf2onnx and ONNX Runtime.",
)
@pytest.mark.parametrize(
  "case", [case for case in CASES if case.differentiable], ids=str
)
def test_onnx_runtime_serves_inference(case, tmp_path):
  import onnxruntime

  layer, path = case.built(), str(tmp_path / "model.onnx")
  model = functional(case, layer)
  model(case.tensors)
  model.export(path, format="onnx", verbose=False)
  session = onnxruntime.InferenceSession(path)
  feed = {spec.name: x for spec, x in zip(session.get_inputs(), case.inputs)}
  wanted = outputs_in(False, case, layer)
  assert any(map(is_float, wanted))
  assert_all_close(session.run(None, feed), wanted, 1e-4)


@pytest.mark.skipif(not KERAS_3, reason="XLA ignores Keras 2's seeds.")
@each_random_case
def test_the_global_seed_decides_the_dropout_under_xla(case):
  unseeded = {name: None for name in case.defaults if name.endswith("seed")}
  training = dataclasses.replace(case, training=True)

  def two_steps():
    keras.utils.set_random_seed(5)
    layer = case.built(**unseeded)
    step = tf.function(lambda *x: training.outputs(layer, *x), jit_compile=True)
    return [step(*case.tensors)[0] for _ in range(2)]

  steps = two_steps()
  assert not np.allclose(*steps)
  assert_all_close(two_steps(), steps, 0)
