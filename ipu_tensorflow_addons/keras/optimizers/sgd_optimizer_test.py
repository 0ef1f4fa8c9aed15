import numpy as np
import pytest
import tensorflow as tf

from ipu_tensorflow_addons.compat.optimizers import base as compat
from ipu_tensorflow_addons.keras.optimizers.sgd_optimizer import SGDIpuOptimizer
from ipu_tensorflow_addons.testing import arrays


@pytest.mark.parametrize("arguments", [(0.1,), (0.1, 0.9), (0.1, 0.9, True)])
def test_equals_stock_sgd(arguments):
  ours, stock = SGDIpuOptimizer(*arguments), tf.keras.optimizers.SGD(*arguments)
  assert isinstance(ours, compat.stock.SGD)
  weights = [tf.Variable(arrays.normal(3)) for _ in range(2)]
  for step in range(4):
    for optimizer, weight in zip((ours, stock), weights):
      optimizer.apply_gradients(
        [(tf.constant(arrays.normal(3, seed=step)), weight)]
      )
  np.testing.assert_allclose(*weights, atol=1e-6)


@pytest.mark.parametrize(
  ("momentum", "slots"),
  [(0, []), (0.5, ["momentum"]), (lambda: 0.0, ["momentum"])],
)
def test_there_is_a_slot_if_momentum_can_be_positive(momentum, slots):
  optimizer = SGDIpuOptimizer(momentum=momentum, momentum_accum_dtype="float16")
  weight = tf.Variable(1.0)
  optimizer.minimize(lambda: weight**2, [weight])
  assert optimizer.get_slot_names() == slots
  assert all(
    optimizer.get_slot(weight, name).dtype == tf.float16 for name in slots
  )


def test_momentum_is_checked():
  with pytest.raises(ValueError, match="must be between"):
    SGDIpuOptimizer(momentum=1.5)
