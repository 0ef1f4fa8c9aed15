"""The operations that the conformance table does not reach."""

import math
import warnings

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from conformance.fixtures import ipu
from ipu_tensorflow_addons.ipu_model.ipu.ops import gen_popnn_ops
from ipu_tensorflow_addons.keras.layers import rnn
from ipu_tensorflow_addons.testing import arrays
from ipu_tensorflow_addons.testing.reference import normalization

X = arrays.normal(4, 6)


def run(function, *inputs):
  return fixtures.strategy().run(
    tf.function(function, autograph=False), list(map(tf.constant, inputs))
  )


@pytest.mark.parametrize(
  ("op", "expected"),
  [
    (
      ipu.nn_ops.gelu,
      X / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (X + 0.044715 * X**3))),
    ),
    (
      lambda x: ipu.nn_ops.gelu(x, False),
      X / 2 * (1 + np.vectorize(math.erf)(X / 2**0.5)),
    ),
    (ipu.nn_ops.swish, X / (1 + np.exp(-X))),
    (ipu.nn_ops.hard_sigmoid, np.clip(0.2 * X + 0.5, 0, 1)),
    (ipu.nn_ops.softmax, np.exp(X) / np.exp(X).sum(1, keepdims=True)),
    (
      lambda x: ipu.math_ops.serialized_matmul(
        x, x, 2, "b_rows", transpose_b=True
      ),
      X @ X.T,
    ),
    (
      lambda x: ipu.math_ops.segment_sum(x, [0, 0, 0, 2], 3),
      [X[:3].sum(0), 0 * X[0], X[3]],
    ),
    (lambda x: ipu.embedding_ops.embedding_lookup(x, [3, 0]), X[[3, 0]]),
    (
      lambda x: ipu.slicing_ops.sequence_slice(
        -x, x, [2, 1], [2, 0], [0, 3], False
      ),
      [X[2], X[3], -X[2], X[0]],
    ),
    (ipu.outlined_function(unique_sharding=True)(lambda x: 2 * x), 2 * X),
    (
      lambda x: ipu.image_ops.normalise_image(
        x[:, :3], [1, 2, 3], [4, 5, 6], 2
      ),
      np.pad((2 * X[:, :3] - [1, 2, 3]) * [4, 5, 6], [(0, 0), (0, 1)]),
    ),
  ],
)
def test_values(op, expected):
  np.testing.assert_allclose(run(op, X), expected, atol=1e-5)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_group_norm_from_its_statistics(layout):
  def normalize(x):
    options = {"data_format": layout, "epsilon": 0.1, "num_groups": 2}
    statistics = gen_popnn_ops.popnn_group_norm_statistics(x, **options)
    return gen_popnn_ops.popnn_group_norm_inference(
      x, X[0], X[1], *statistics, **options
    )

  x = arrays.normal(2, 6, 6)
  expected = normalization.group_norm(
    x, X[0], X[1], 2, 1 if layout == "NCHW" else -1, epsilon=0.1
  )
  np.testing.assert_allclose(run(normalize, x), expected, atol=1e-5)


def test_refusals():
  steps = X[None]
  with pytest.raises(tf.errors.NotFoundError, match="no CPU kernel"):
    ipu.nn_ops.gelu(X)
  with pytest.raises(LookupError, match="No gradient"):
    run(lambda x: tf.gradients(ipu.rand_ops.dropout(x, ref=False), x), X)
  layer = rnn.GRU(2)
  layer.build(steps.shape)
  with pytest.raises(ValueError, match="is_training must be set to True"):
    run(lambda x: tf.gradients(layer(x, training=False), x), steps)
  layer.options = {"availableMemoryProportion": -1}
  with pytest.raises(
    tf.errors.InternalError, match="greater than or equal to 0"
  ):
    run(layer, steps)


def test_a_form_that_poplar_lacks_is_portable_after_one_warning():
  layer, mask = rnn.GRU(2), np.array([[True, False, True, False]])
  expected = layer(X[None], mask=tf.constant(mask))
  with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for _ in range(2):
      result = run(lambda x, mask: layer(x, mask=mask), X[None], mask)
  np.testing.assert_allclose(result, expected, atol=1e-6)
  assert sum("Poplar has no masks" in str(w.message) for w in caught) == 1
