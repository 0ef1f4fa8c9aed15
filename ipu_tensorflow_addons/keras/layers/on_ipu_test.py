"""What the layers ask of Poplar, seen on the built-in IPU model."""

from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from conformance.fixtures import ipu
from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.testing import arrays
from ipu_tensorflow_addons.testing.reference import ctc, f8

LABELS, SIZES, LENGTHS = (
  np.array(values, np.int32) for values in ([[1, 2], [2, 0]], [2, 1], [4, 2])
)
LOGITS = arrays.normal(4, 2, 3).astype(np.float16)


def run(function, *inputs):
  return fixtures.strategy().run(
    tf.function(function, autograph=False), list(map(tf.constant, inputs))
  )


@pytest.fixture
def spy(monkeypatch):
  """Returns a function that records the calls to one of Poplar's."""

  def watch(module, name):
    wrapper = mock.Mock(wraps=getattr(module, name))
    monkeypatch.setattr(module, name, wrapper)
    return wrapper

  return watch


def test_poplars_ctc_gradient_has_the_dtype_of_the_loss():
  def gradient(x):
    loss = ipu.nn_ops.ctc_loss_v2(LABELS, x, SIZES, LENGTHS, 0, tf.float32)
    return tf.gradients(loss, x)[0]

  assert run(gradient, LOGITS).dtype == tf.float32


def test_ctc_loss_trains_in_float16():
  dense = tf.keras.layers.Dense(3, dtype="mixed_float16")
  dense.build(LOGITS.shape)
  dense.set_weights([np.eye(3), np.zeros(3)])

  def step(x):
    with tf.GradientTape() as tape:
      loss = layers.CTCLoss(from_logits=True)(LABELS, dense(x), SIZES, LENGTHS)
    return loss, tape.gradient(loss, dense.trainable_weights)[1]

  def reference(bias):
    return ctc.mean_loss(LABELS, LOGITS + bias, SIZES, LENGTHS, 0)[0]

  loss, gradient = run(step, LOGITS)
  expected = [(reference(h) - reference(-h)) / 2e-4 for h in 1e-4 * np.eye(3)]
  np.testing.assert_allclose(loss, reference(np.zeros(3)), atol=1e-2)
  np.testing.assert_allclose(gradient, expected, atol=1e-2)


def test_poplars_ctc_gets_no_nan_and_no_length_out_of_range(spy):
  search = spy(ipu.nn_ops, "ctc_beam_search_decoder")
  logits = LOGITS.copy()
  logits[2:, 1] = np.nan

  def sent(*inputs):
    layers.CTCPredictionsLayer(beam_width=2, from_logits=True)(*inputs)
    return search.call_args.args

  data, lengths = run(sent, logits, [9, 2])
  assert np.isfinite(data).all()
  assert lengths.numpy().tolist() == [4, 2]


def test_an_embedding_slices_float16_and_only_inside_the_table(spy):
  lookup = spy(ipu.embedding_ops, "embedding_lookup")
  layer = layers.Embedding(4, 1, "ones", dtype="mixed_float16")
  layer.build((1, 3))
  rows, sent = run(
    lambda ids: (layer(ids), lookup.call_args.kwargs["ids"]), [[-1, 2, 4]]
  )
  assert lookup.call_args.args[0].dtype == tf.float16
  assert sent.numpy().tolist() == [[0, 2, 3]]
  assert rows.numpy().tolist() == [[[0], [1], [0]]]


@pytest.mark.parametrize("shape", [(2, 5), (2, 5, 4)])
def test_attention_stays_in_float16(shape, spy):
  layer = layers.EffectiveTransformer(4, 2, dtype="mixed_float16")
  x = arrays.normal(*shape)
  expected = layer([x, LENGTHS, x, LENGTHS])
  softmax = spy(tf.nn, "softmax")
  results = run(lambda x, n: layer([x, n, x, n]), x, LENGTHS)
  assert softmax.call_args.args[0].dtype == tf.float16
  np.testing.assert_allclose(results[1], expected[1], atol=1e-2)


def test_float16_goes_to_8_bits_with_no_wider_copy(spy):
  convert, metadata = spy(ipu.f8_ops, "convert_to_f8"), 0xBE

  def round_trip(x):
    return layers.ConvertFromF8()(layers.ConvertToF8()(x, metadata))

  expected = f8.table(metadata)[f8.encode(LOGITS, metadata)]
  np.testing.assert_array_equal(run(round_trip, LOGITS), expected)
  assert convert.call_args.args[0].dtype == tf.float16
