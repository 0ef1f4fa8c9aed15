"""Plans pipelines, and runs them on the IPU model."""

import copy
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from tensorflow import keras

from conformance import fixtures
from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.keras.experimental.auto_pipeline.prediction import (
  partition,
)
from ipu_tensorflow_addons.keras.experimental.auto_pipeline.utils import (
  keras_utils,
  profiler,
)
from ipu_tensorflow_addons.testing import arrays, marks

CONFIG = {"memoryProportion": 0.85, "usePoplarEstimation": True}
BATCH, SHAPE = 2, (3, 4)
X = arrays.normal(12 * BATCH, *SHAPE)


def sequential():
  return keras.Sequential(
    [
      keras.Input(SHAPE),
      layers.LSTM(4, return_sequences=True),
      keras.Sequential([keras.layers.Dense(4, "tanh"), keras.layers.Dense(4)]),
      layers.LayerNormalization(),
    ]
  )


def functional():
  x, reused = keras.Input(SHAPE), keras.layers.Dense(4, "tanh")
  early = keras.layers.Dense(4)(x)
  left, right = reused(reused(early)), sequential()(x)
  return keras.Model(x, [early, keras.layers.Dense(2)(left * right + x)])


class Subclassed(keras.Model):
  def __init__(self):
    super().__init__()
    self.parts = [keras.layers.Dense(4), sequential(), keras.layers.Dense(4)]

  def call(self, x):
    first, nested, last = self.parts
    x = tf.cond(x[0, 0, 0] < 99, lambda: first(x), lambda: x)
    for part in (nested, last):
      x = x + part(x)
    return x


def subclassed():
  model = Subclassed()
  model(X[:BATCH])
  return model


def leaves(assignments):
  for a in assignments:
    yield from (
      leaves(a.pipeline_stage_assignments) if a.is_nested_model else [a]
    )


@pytest.mark.parametrize(
  "create, ipus",
  [
    (sequential, 2),
    pytest.param(sequential, 1, marks=marks.exhaustive),
    pytest.param(functional, 4, marks=marks.exhaustive),
    pytest.param(subclassed, 4, marks=marks.exhaustive),
  ],
)
def test_the_cut_model_gives_the_outputs_of_the_whole(create, ipus):
  whole = create()
  arrays.randomize_weights(whole)
  with fixtures.strategy(ipus).scope():
    model = create()
    profile = partition.create_model_profile(lambda: model, BATCH, CONFIG)
    cuts = partition.get_auto_pipeline_partition_by_cycle_and_transfer(
      profile, partition.get_cluster_info(ipus), CONFIG
    )
    partition.apply_partition(model, cuts)
    model.set_weights(whole.get_weights())
    model.compile(steps_per_execution=12)
    found = model.predict(X, batch_size=BATCH, verbose=0)
    assigned = list(leaves(model.get_pipeline_stage_assignment()))
  for a, b in zip(tf.nest.flatten(found), tf.nest.flatten(whole(X))):
    np.testing.assert_allclose(a, b, atol=2e-5)
  stages = np.repeat(range(ipus) if ipus > 1 else [None], np.diff(cuts))
  assert [(a.layer.name, a.pipeline_stage) for a in assigned] == [
    (name.split("/")[-1], stage)
    for name, stage in zip(profile["layerName"], stages)
  ]


def test_what_cannot_be_applied():
  with pytest.raises(ValueError, match="IPUStrategy's scope"):
    partition.apply_partition(sequential(), [0, 2, 4])
  with fixtures.strategy(2).scope():
    model = sequential()
  with pytest.raises(ValueError, match="number of layer calls, 4"):
    partition.apply_partition(model, [0, 2, 5])


def test_a_cut_may_split_a_reused_layer_only_if_it_has_no_variable():
  with fixtures.strategy(2).scope():
    x = keras.Input(SHAPE)
    relu, dense = keras.layers.ReLU(), keras.layers.Dense(4, name="reused")
    model = keras.Model(x, dense(dense(relu(relu(x)))))
  partition.apply_partition(model, [0, 1, 4])
  with pytest.raises(ValueError, match="reused in stage 1 share the variable"):
    partition.apply_partition(model, [0, 3, 4])
  stages = [a.pipeline_stage for a in model.get_pipeline_stage_assignment()]
  assert stages == [0, 1, 1, 1]


def test_a_model_is_made_in_a_strategy_and_its_assignments_have_types():
  made = []

  def create():
    made.append(functional())
    return made[0]

  profile = partition.create_model_profile(create, BATCH, CONFIG)
  assert profile["layerType"] == [
    keras_utils.get_assignment_layer_type(assignment, BATCH)
    for assignment in leaves(made[0].get_pipeline_stage_assignment())
  ]


def test_the_profiler_sets_up_a_report():
  helper, given = mock.Mock(), fixtures.ipu.config.IPUConfig()
  given.compilation_poplar_options = {"mine": "1"}
  before = copy.deepcopy(given.compilation_poplar_options)
  helper.find_reports.return_value = ["first", "last"]
  profiler.create_strategy(2, helper, cfg=given)
  (config,), _ = helper.set_autoreport_options.call_args
  assert config.device_connection.type.name == "PRE_COMPILE"
  assert config.auto_select_ipus == [2] and not given.auto_select_ipus
  assert len(config.compilation_poplar_options) == 3
  assert given.compilation_poplar_options == before

  class Noting(keras.layers.Layer):
    def call(self, x):
      shapes.append(x.shape)
      return x

  shapes = []
  strategy = profiler.create_strategy(1, helper, compile_only=False)
  with strategy.scope():
    model = keras.Sequential([keras.Input(SHAPE), Noting()])
  (assignment,) = model.get_pipeline_stage_assignment()
  path = profiler.profile_layer_from_assignment(assignment, 5, strategy, helper)
  assert (path, shapes[-1]) == ("last", (5, *SHAPE))
