"""Subclassed models, which IPU Keras builds by tracing them."""

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.testing import marks

keras = tf.keras
Dense = keras.layers.Dense


@pytest.fixture(autouse=True)
def scope():
  with fixtures.strategy(2).scope():
    yield


class Residual(keras.Model):
  def __init__(self, **kwargs):
    super().__init__(**kwargs)
    self.dense, self.add = Dense(3, name="dense"), keras.layers.Add(name="add")

  def call(self, x):
    return self.add([x, self.dense(x)])


def staged(model):
  entries = model.get_pipeline_stage_assignment()
  for stage, entry in enumerate(entries):
    entry.pipeline_stage = stage
  model.set_pipeline_stage_assignment(entries)
  return model


def stages(model):
  return [
    entry.pipeline_stage for entry in model.get_pipeline_stage_assignment()
  ]


def test_build_adds_input_layers_whatever_the_name():
  model, lines = Residual(name="a b"), []
  model.build((1, 3))
  assert len(model.layers) == 3 and len(model.weights) == 2
  staged(model).print_pipeline_stage_assignment_summary(print_fn=lines.append)
  assert lines[6].split() == ["add", "(Add)", "(0)", model.layers[-1].name, "1"]
  assert lines[7].split() == ["dense"]


def test_build_takes_inputs_for_other_dtypes():
  class Shifting(keras.Model):
    def call(self, x):
      return tf.bitwise.left_shift(x["ids"], 1)

  with pytest.raises(ValueError, match="cannot pass a plain shape"):
    Shifting().build({"ids": (1, 5)})
  with pytest.raises(ValueError, match="not one of the valid types"):
    Shifting().build(5)
  model = Shifting()
  model.build({"ids": keras.Input((5,), dtype="int32")})
  assert model.built


def test_data_of_rank_1_becomes_a_column():
  assert Residual().predict(np.arange(6.0), batch_size=1).shape == (6, 3)


def test_a_config_keeps_the_stages():
  model = Residual()
  model.build((1, 3))
  copy = Residual.from_config(staged(model).get_config())
  copy.build((1, 3))
  assert stages(copy) == [0, 1]


@marks.exhaustive
def test_a_model_that_is_only_built_can_be_saved(tmp_path):
  model, path = Residual(), str(tmp_path / ("m.keras" if KERAS_3 else "m"))
  model.build((1, 3))
  staged(model).save(path)
  copy = keras.models.load_model(path, custom_objects={"Residual": Residual})
  assert stages(copy) == [0, 1]
  np.testing.assert_array_equal(copy.get_weights()[0], model.get_weights()[0])


def test_a_model_has_exactly_one_extension():
  ipu, x = keras.ipu, keras.Input((1,))
  kinds = [ipu.SequentialExtension, ipu.FunctionalExtension, ipu.ModelExtension]
  models = [keras.Sequential(), keras.Model(x, Dense(1)(x)), Residual()]
  found = [[isinstance(model, kind) for kind in kinds] for model in models]
  np.testing.assert_array_equal(found, np.eye(3))
  base = ipu.extensions.extensions_base.KerasExtensionBase
  assert isinstance(models[0], base) and not isinstance(Dense(1), base)
