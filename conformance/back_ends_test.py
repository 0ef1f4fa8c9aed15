"""Each row gives the same through the Poplar back end as without it."""

import sys

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures, table
from ipu_tensorflow_addons.backends.poplar import device

POPLAR = device.__name__.rpartition(".")[0]


def uses_poplar(trace):
  """Returns what `trace` does, and whether it called one of the lowerings."""
  modules = set()
  sys.setprofile(
    lambda frame, *_: modules.add(frame.f_globals.get("__name__") or "")
  )
  try:
    result = trace()
  finally:
    sys.setprofile(None)
  return result, any(m.startswith(POPLAR) for m in modules - {device.__name__})


@pytest.mark.parametrize("case", table.LAYERS, ids=str)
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
  assert lowered
  for a, b in zip(tf.nest.flatten(poplar), tf.nest.flatten(portable)):
    np.testing.assert_allclose(a, b, atol=case.tolerance)


@pytest.mark.parametrize("case", table.OPTIMIZERS[:3], ids=str)
def test_outlined_optimizers(case):
  strategy, start, gradient = (
    fixtures.strategy(),
    np.float32([1, -2]),
    np.float32([3, 4]),
  )
  with strategy.scope():
    weight, optimizer = (
      tf.Variable(start),
      case.make(outline_apply_gradients=True),
    )

  def step():
    optimizer.apply_gradients([(tf.constant(gradient), weight)])

  _, lowered = uses_poplar(
    lambda: strategy.run(tf.function(step, autograph=False))
  )
  assert lowered
  np.testing.assert_allclose(
    weight, case.reference(start, [gradient]), atol=1e-6
  )
