"""Captured gradients, against derivatives worked by hand."""

import importlib

import numpy as np
import pytest
import tensorflow as tf

from conformance import fixtures
from conformance.fixtures import ipu
from ipu_tensorflow_addons.testing import marks

keras = tf.keras
layers = importlib.import_module("keras.ipu.layers")
backprop = ipu.eager.backprop
capture = ipu.grad_util_ops.capture_upstream_gradients


def test_a_tape_records_what_flows_back_and_passes_it_on():
  x = tf.Variable(3.0)
  with backprop.GradientCaptureTape() as tape:
    y = 5 * capture(x**2, "t")
  assert backprop.num_gradient_collection_tapes() == 1
  assert tape.gradient(y, x) == 30
  assert tape.captured_gradients == {"t": [5]}
  assert backprop.num_gradient_collection_tapes() == 0


@pytest.mark.parametrize(
  "kind, message",
  [
    (tf.GradientTape, "may only be used within the context of"),
    (backprop.GradientCaptureTape, "Gradient exists"),
  ],
)
def test_it_needs_a_collector_and_a_tag_of_its_own(kind, message):
  x = tf.Variable(3.0)
  with kind() as tape:
    y = capture(capture(x * x, "t"), "t")
  with pytest.raises((RuntimeError, ValueError), match=message):
    tape.gradient(y, x)


@pytest.mark.parametrize(
  "kind, tag, expected",
  [
    (layers.CaptureUpstreamGradients, "d_cug", 5),
    (
      layers.CaptureActivationGradients,
      "d_cag_activation",
      5 / np.cosh(1) ** 2,
    ),
  ],
)
def test_a_layer_captures_after_or_before_its_activation(kind, tag, expected):
  dense = keras.layers.Dense(1, "tanh", kernel_initializer="ones", name="d")
  layer = kind.from_config(kind(dense).get_config())
  with backprop.GradientCaptureTape() as tape:
    y = 5 * layer(tf.ones((1, 1)))
  tape.gradient(y, layer.trainable_weights)
  assert list(tape.captured_gradients) == [tag]
  np.testing.assert_allclose(tape.captured_gradients[tag], [[[expected]]], 1e-5)


def test_a_layer_with_no_activation_is_refused():
  with pytest.raises(ValueError, match="does not use an activation function"):
    layers.CaptureActivationGradients(keras.layers.Dropout(0.5))


@pytest.mark.parametrize(
  "ipus, stages, group",
  [
    (1, None, 1),
    pytest.param(2, None, 1, marks=marks.exhaustive),
    pytest.param(1, None, 4, marks=marks.exhaustive),
    pytest.param(2, [0, 1], 4, marks=marks.exhaustive),
  ],
)
def test_fit_gives_them_to_the_optimizer_once_for_each_update(
  ipus, stages, group
):
  with fixtures.strategy(ipus).scope():
    dense = keras.layers.Dense(3, dtype="float16")
    model = keras.Sequential(
      [
        keras.Input((1,), dtype="float16"),
        layers.CaptureUpstreamGradients(dense),
        keras.layers.Dense(1, dtype="float16"),
      ]
    )
    if stages:
      model.set_pipeline_stage_assignment(stages)
      model.set_pipelining_options(
        gradient_accumulation_steps_per_replica=group
      )
    else:
      model.set_gradient_accumulation_options(group)
    optimizer = keras.ipu.optimizers.ALSOptimizer(
      keras.optimizers.SGD(), captured_grads_only=True
    )
    model.compile(optimizer, "mse", steps_per_execution=4)
    x = np.ones((16, 1), np.float16)
    model.fit(x, x, batch_size=2, verbose=0)
  updates = 8 // group // (1 if stages else ipus)
  assert list(optimizer.histogram) == [updates * 2 * 3, 0]


def test_a_layer_keeps_its_mask_and_its_arguments():
  wrap = layers.CaptureUpstreamGradients
  x = wrap(keras.layers.Embedding(3, 2, mask_zero=True))(tf.constant([[1, 0]]))
  pooled = keras.layers.GlobalAveragePooling1D()(x)
  np.testing.assert_allclose(pooled, x[:, 0])
  attention, x = keras.layers.MultiHeadAttention(1, 2), tf.ones((1, 3, 2))
  np.testing.assert_allclose(wrap(attention)(x, x), attention(x, x))
