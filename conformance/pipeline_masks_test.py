"""The IPU model refuses a pipeline that would lose a mask on an IPU."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow import keras

from conformance import fixtures, masked_models
from conformance.masked_models import CHAINS, IDS
from ipu_tensorflow_addons.compat import masks, stages
from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.keras.experimental.auto_pipeline.prediction import (
  partition,
)

stock, Stage = keras.layers, keras.ipu.PipelineStage
X = np.tile(IDS, (4, 1))


@pytest.fixture(autouse=True)
def scope():
  with fixtures.strategy(2).scope():
    yield


def refusal(words=""):
  return pytest.raises(ValueError, match=f"mask does not cross.*{words}")


def assign(model, numbers):
  assignments = model.get_pipeline_stage_assignment()
  for leaf, stage in zip(stages.leaves(assignments), numbers):
    leaf.pipeline_stage = stage
  model.set_pipeline_stage_assignment(assignments)


def predict(model):
  model.compile("sgd", "mse", steps_per_execution=4)
  return model.predict(X, batch_size=2)


def assert_runs_as_whole(model):
  found, whole = predict(model), model(tf.constant(X))
  for a, b in zip(tf.nest.flatten(found), tf.nest.flatten(whole)):
    np.testing.assert_allclose(a, b, atol=1e-6)


def test_an_embedding_and_then_an_lstm():
  model = keras.Sequential(
    [layers.Embedding(5, 2, mask_zero=True, name="a"), layers.LSTM(2, name="b")]
  )
  model.set_pipeline_stage_assignment([0, 1])
  with refusal("a in stage 0 to b in stage 1.*in one stage.*mask="):
    predict(model)
  with refusal():
    model.predict_on_batch(X)


@pytest.mark.parametrize("kind", masked_models.KINDS)
def test_each_kind_of_model_with_stock_layers(kind):
  if masks.ARE_OPERATIONS and kind is masked_models.functional:
    pytest.skip("This Keras counts the mask's operation among the layers.")
  model = kind(
    [
      stock.Embedding(5, 2, mask_zero=True),
      stock.GlobalAveragePooling1D(),
      stock.Dense(2),
    ]
  )
  partition.apply_partition(model, [0, 2, 3])
  with refusal():
    partition.apply_partition(model, [0, 1, 3])
  assert_runs_as_whole(model)
  assign(model, [0, 1, 1])
  with refusal():
    model.predict(X, batch_size=2)


def test_scopes_of_stages_also_after_loading():
  ids = keras.Input((4,), dtype="int32")
  with Stage(0):
    x = layers.Embedding(5, 2, mask_zero=True)(ids)
  with Stage(1):
    model = keras.Model(ids, stock.GlobalAveragePooling1D()(x))
  with refusal():
    predict(model)
  if not masks.ARE_OPERATIONS:  # There, a config has the mask as a tensor.
    with refusal():
      predict(keras.Model.from_config(model.get_config()))


def test_scopes_in_a_call_that_uses_the_mask_between_layers():
  class Model(masked_models.Subclassed):
    def call(self, x):
      with Stage(0):
        x = self.parts[0](x)
      with Stage(1):
        return self.parts[1](x * tf.cast(x._keras_mask, x.dtype)[..., None])

  with refusal():
    predict(Model([stock.Embedding(5, 2, mask_zero=True), stock.Flatten()]))


def test_a_mask_that_only_the_loss_needs():
  model = masked_models.sequential(CHAINS["loss"]())
  model.set_pipeline_stage_assignment([0, 1, 1])
  model.set_pipelining_options(4)
  assert_runs_as_whole(model)
  for run in (model.fit, model.evaluate):
    with refusal("sample_weight"):
      run(X, np.zeros((8, 4, 2)), batch_size=2, verbose=0)


def test_the_mask_of_an_early_output_does_not_reach_the_loss():
  ids = keras.Input((4,), dtype="int32")
  early = layers.Embedding(5, 2, mask_zero=True)(ids)
  model = keras.Model(ids, [early, stock.Flatten()(early)])
  with refusal("the loss and the metrics in stage 1"):
    partition.apply_partition(model, [0, 1, 2])
  profile = partition.create_model_profile(lambda: model, 2, {})
  assert profile["maskedLayers"] == [[0, 1]]


def test_the_way_that_the_message_names():
  ids = keras.Input((4,), dtype="int32")
  embedding, lstm = layers.Embedding(5, 2), layers.LSTM(2)
  with Stage(0):
    x, mask = embedding(ids), tf.not_equal(ids, 0)
  with Stage(1):
    model = keras.Model(ids, lstm(x, mask=mask))
  unpadded = lstm(embedding(X[:1, :2]))
  np.testing.assert_allclose(predict(model)[:1], unpadded, atol=1e-6)
