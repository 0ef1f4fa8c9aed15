"""Profiles and plans of models with our layers, which need no IPU."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow import keras

from conformance import masked_models, table
from ipu_tensorflow_addons.compat import masks
from ipu_tensorflow_addons.keras.experimental.auto_pipeline.prediction import (
  partition,
)
from ipu_tensorflow_addons.planning import report
from ipu_tensorflow_addons.testing import marks

CONFIG = {"memoryProportion": 0.85}


@pytest.mark.parametrize("case", table.KERAS_LAYERS, ids=str)
def test_each_of_our_layers_has_an_estimate(case):
  class Model(keras.Model):
    def __init__(self):
      super().__init__()
      self.layer = case.built()

    def call(self, nudge):
      # So that the inputs are not constants, which would cost nothing.
      inputs = [tf.where(nudge[0] > 0, a, a) for a in case.inputs]
      return case.outputs(self.layer, *inputs)

  model = Model()
  profile = partition.create_model_profile(
    lambda: model, 1, CONFIG, input_shapes=[tf.TensorSpec([])]
  )
  weights = model.layer.get_weights()
  assert profile["notes"] == []
  assert sum(profile["layerParameters"]) == sum(w.size for w in weights)
  results = case.expected(weights, case.inputs)
  assert profile["layerInfo"][-1]["memory"]["outputs"] >= sum(
    np.size(result) for result in results
  )


def profile_of(model):
  shapes = [tf.TensorSpec([4], tf.int32)]
  return partition.create_model_profile(
    lambda: model, 2, CONFIG, input_shapes=shapes
  )


@marks.exhaustive
@pytest.mark.parametrize(
  "kind, name",
  [
    *((masked_models.sequential, name) for name in masked_models.CHAINS),
    *((kind, "stock_user") for kind in masked_models.KINDS[1:]),
  ],
)
def test_a_cut_is_possible_just_if_it_loses_no_mask(kind, name):
  if masks.ARE_OPERATIONS and kind is masked_models.functional:
    pytest.skip("This Keras counts the mask's operation among the layers.")
  parts = masked_models.CHAINS[name]()
  cycles = partition.get_model_cost_matrix(profile_of(kind(parts)), 2**30)
  assert list(cycles[0, :-1] == partition.INF) == [
    masked_models.changes_the_result(parts, cut, has_loss=True)
    for cut in range(1, len(parts))
  ]


@pytest.fixture(scope="module")
def recurrent():
  parts = masked_models.CHAINS["recurrent"]()
  return profile_of(masked_models.sequential(parts))


def test_a_plan_keeps_a_mask_in_one_stage_or_says_why_there_is_none(recurrent):
  def plan(ipus, memory=897):
    cluster = {**partition.get_cluster_info(ipus), "memory": memory}
    return report.plan(recurrent, cluster, 1)

  found = plan(2)
  assert found["partition"] == found["even"]["partition"] == [0, 3, 4]
  assert found["notes"] == []
  reason = r"mask does not cross .* layers 0 to 2 \(embedding.* to .*lstm"
  with pytest.raises(ValueError, match=f"at most 2.*{reason}.*`mask=`"):
    plan(3)
  with pytest.raises(ValueError, match=f"No number of IPUs.*{reason}"):
    plan(2, memory=1e-5)


def test_a_profile_that_has_not_followed_its_masks_gets_a_note(recurrent):
  profile = {k: v for k, v in recurrent.items() if k != "maskedLayers"}
  (note,) = report.plan(profile, partition.get_cluster_info(2), 1)["notes"]
  assert note.startswith(f"{profile['layerName'][0]} makes a Keras mask")
