import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from ipu_tensorflow_addons.compat.optimizers import base as compat
from ipu_tensorflow_addons.keras.optimizers.adam_optimizer import (
  AdamIpuOptimizer,
)
from ipu_tensorflow_addons.testing import arrays, properties
from ipu_tensorflow_addons.testing.reference import optimizers as reference

START = arrays.normal(5)
GRADIENTS = [arrays.normal(5, seed=step) / step for step in range(1, 6)]


def train(optimizer, dtype="float32"):
  weight = tf.Variable(START.astype(dtype))
  for gradient in GRADIENTS:
    optimizer.apply_gradients([(tf.constant(gradient.astype(dtype)), weight)])
  return weight


@properties.quick
@given(
  betas=st.tuples(st.floats(0, 0.99), st.floats(0.1, 0.99)),
  epsilon=st.floats(1e-8, 1),
  options=st.fixed_dictionaries(
    {"amsgrad": st.booleans(), "debiasing": st.booleans()}
  ),
)
def test_follows_the_paper(betas, epsilon, options):
  weight = train(AdamIpuOptimizer(0.1, *betas, epsilon, **options))
  expected = reference.adam(
    START, GRADIENTS, lambda _: 0.1, betas, epsilon, **options
  )
  np.testing.assert_allclose(weight, expected, atol=2e-5)


def test_is_a_stock_adam_when_epsilon_is_negligible():
  ours = AdamIpuOptimizer(0.1, epsilon=1e-12)
  assert isinstance(ours, compat.stock.Adam)
  stock = tf.keras.optimizers.Adam(0.1, epsilon=1e-12)
  np.testing.assert_allclose(train(ours), train(stock), atol=1e-5)


@pytest.mark.parametrize("precision", [tf.float16, tf.float32])
def test_each_slot_has_its_dtype(precision):
  optimizer = AdamIpuOptimizer(
    0.1,
    amsgrad=True,
    v_dtype=tf.float32,
    optimizer_compute_precisions=[precision],
  )
  weight = train(optimizer, "float16")
  dtypes = [
    optimizer.get_slot(weight, name).dtype for name in ("m", "v", "vhat")
  ]
  assert dtypes == [tf.float16, tf.float32, tf.float16]
  expected = reference.adam(START, GRADIENTS, lambda _: 0.1, amsgrad=True)
  np.testing.assert_allclose(weight, expected, atol=1e-2)


def test_arguments():
  assert AdamIpuOptimizer(epsilon=None).epsilon == 1e-7
  with pytest.raises(
    ValueError, match=r"`beta_2` must be in \[0, 1\), but is 1"
  ):
    AdamIpuOptimizer(beta_2=1)
