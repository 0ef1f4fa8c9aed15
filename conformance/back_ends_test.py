"""Each row gives the same through the Poplar back end as without it."""

import cProfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures, suites, table
from ipu_tensorflow_addons.backends.poplar import device

DEVICE = Path(device.__file__)

# The layers that Graphcore's package runs with Poplar's own operations. Any
# other layer may be plain TensorFlow, which needs no back end.
LOWERED = {
  "AssumeEqualAcrossReplicas",
  "ConvertFromF8",
  "ConvertToF8",
  "CTCInferenceLayer",
  "CTCLoss",
  "CTCPredictionsLayer",
  "Dense",
  "Dropout",
  "EffectiveTransformer",
  "Embedding",
  "GroupNormalization",
  "InstanceNormalization",
  "LayerNormalization",
  "PopnnAUGRU",
  "PopnnDynamicGRU",
  "PopnnDynamicLSTM",
  "PopnnGRU",
  "PopnnLSTM",
  "RecomputationCheckpoint",
  "SerialDense",
}


SLOW = {
  "CTCInferenceLayer",
  "CTCLoss",
  "CTCPredictionsLayer",
  "EffectiveTransformer",
  "PopnnGRU",
}


def uses_poplar(trace):
  """Returns what `trace` does, and whether it called one of the lowerings."""
  profile = cProfile.Profile(subcalls=False, builtins=False)
  result = profile.runcall(trace)
  files = {Path(entry.code.co_filename) for entry in profile.getstats()}
  return result, any(file.parent == DEVICE.parent for file in files - {DEVICE})


def test_the_lowered_layers_are_in_the_table():
  assert {case.cls.__name__ for case in table.LAYERS} >= LOWERED


@suites.each(
  "case",
  table.LAYERS,
  quick=[
    case
    for case in table.KERAS_LAYERS
    if not case.variant and str(case) not in SLOW
  ],
)
def test_layers(case):
  # Once a stock layer has read the learning phase, Keras 2 calls every layer
  # with training=False, for which Poplar has no gradient.
  tf.keras.backend.clear_session()
  # Poplar's gradient of the GRU row's hard_sigmoid is wrong, so it is avoided.
  is_gru = case.cls is table.layers.PopnnGRU
  layer = case.built(**({"recurrent_activation": "sigmoid"} if is_gru else {}))
  inputs = [tf.constant(array) for array in case.inputs]
  compute = case.with_gradients(layer)
  portable, lowered = uses_poplar(lambda: compute(*inputs))
  assert not lowered
  function = tf.function(compute, autograph=False)
  poplar, lowered = uses_poplar(
    lambda: fixtures.strategy().run(function, inputs)
  )
  assert lowered or case.cls.__name__ not in LOWERED
  for a, b in zip(tf.nest.flatten(poplar), tf.nest.flatten(portable)):
    np.testing.assert_allclose(a, b, atol=case.tolerance)


@pytest.mark.parametrize("case", table.OPTIMIZERS[:3], ids=str)
def test_outlined_optimizers(case):
  strategy = fixtures.strategy()
  start, gradient = np.float32([1, -2]), np.float32([3, 4])
  with strategy.scope():
    weight = tf.Variable(start)
    optimizer = case.make(outline_apply_gradients=True)

  def step():
    optimizer.apply_gradients([(tf.constant(gradient), weight)])

  _, lowered = uses_poplar(
    lambda: strategy.run(tf.function(step, autograph=False))
  )
  assert lowered
  np.testing.assert_allclose(
    weight, case.reference(start, [gradient]), atol=1e-6
  )
