"""The table is whole, and so is each row's config."""

import inspect
import json

import numpy as np
import pytest
import tensorflow as tf

from conformance import table
from ipu_tensorflow_addons import keras, v1
from ipu_tensorflow_addons.compat import serialization
from ipu_tensorflow_addons.keras.layers import pipelines

NAMESPACES = [keras.layers, keras.optimizers, v1.layers]
PUBLIC = {
  getattr(module, name) for module in NAMESPACES for name in module.__all__
}
PUBLIC -= {v1.layers.LSTMStateTuple}  # TensorFlow's own.


def through_json(config):
  return json.loads(json.dumps(config, allow_nan=False))


def test_every_public_class_has_a_row():
  rows = {case.cls for case in [*table.LAYERS, *table.OPTIMIZERS]}
  covered = {cls if cls in PUBLIC else cls.__base__ for cls in rows}
  assert covered == PUBLIC


@pytest.mark.parametrize("case", table.KERAS_LAYERS, ids=str)
def test_every_layer_refuses_a_pipeline_that_loses_a_mask(case):
  assert issubclass(case.cls, pipelines.CheckedLayer), (
    "Derive it from keras.layers.pipelines.CheckedLayer."
  )


@pytest.mark.parametrize(
  "module", NAMESPACES, ids=lambda module: module.__name__
)
def test_every_class_is_exported_and_has_an_example(module):
  classes = {
    name for name, value in vars(module).items() if inspect.isclass(value)
  }
  assert classes == set(module.__all__)
  assert [c for c in PUBLIC if ">>> " not in (c.__doc__ or "")] == []


@pytest.mark.parametrize(
  "case", [*table.KERAS_LAYERS, *table.OPTIMIZERS], ids=str
)
def test_the_config_is_json_and_has_every_argument(case):
  config = case.make(name="given").get_config()
  assert through_json(config) == config
  assert case.cls.from_config(through_json(config)).get_config() == config
  assert config["name"] == "given"
  assert set(inspect.signature(case.cls.__init__).parameters) - set(config) == {
    "self",
    "kwargs",
  }
  for name, value in case.arguments.items():
    if not callable(value) and not name.endswith(("constraint", "initializer")):
      given = serialization.plain(value)
      assert config[name] == given or config[name] == pytest.approx(given)


@pytest.mark.parametrize("case", table.KERAS_LAYERS, ids=str)
def test_a_copy_from_the_config_computes_the_same(case):
  layer = case.built(dtype="mixed_float16", trainable=False)
  copy = case.cls.from_config(through_json(layer.get_config()))
  inputs = [tf.constant(array) for array in case.inputs]
  case.outputs(copy, *inputs)
  copy.set_weights(layer.get_weights())
  assert (copy.dtype_policy.name, copy.trainable) == ("mixed_float16", False)
  for a, b in zip(case.outputs(copy, *inputs), case.outputs(layer, *inputs)):
    np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize("case", table.KERAS_LAYERS, ids=str)
def test_a_subclass_makes_a_model_with_the_right_outputs(case):
  subclass = type("Mine", (case.cls,), {})
  inputs = [
    tf.keras.Input(batch_shape=x.shape, dtype=x.dtype.name) for x in case.inputs
  ]
  layer = subclass(**case.arguments)
  symbolic = case.outputs(layer, *inputs)
  real = case.outputs(layer, *map(tf.constant, case.inputs))
  assert [(tuple(y.shape), tf.as_dtype(y.dtype)) for y in symbolic] == [
    (tuple(y.shape), y.dtype) for y in real
  ]
