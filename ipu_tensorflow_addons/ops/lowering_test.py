"""What the operations ask of Poplar, seen through mocks of its functions."""

import sys
import types
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from ipu_tensorflow_addons.ops import dropout, normalization
from ipu_tensorflow_addons.testing import marks

X = np.ones((2, 3, 4), np.float32)


class Strategy(tf.distribute.OneDeviceStrategy):
  pass


def poplar_dropout(
  x, rate=0.5, noise_shape=None, seed=None, name=None, **kwargs
):
  return tf.stop_gradient(x * 7)


def popnn_group_norm_training(
  inputs,
  gamma,
  beta,
  data_format,
  epsilon,
  num_groups,
  strided_channel_grouping=True,
  name=None,
):
  assert inputs.dtype == gamma.dtype == beta.dtype
  return inputs * 7, None, None


@pytest.fixture
def poplar(monkeypatch):
  functions = types.SimpleNamespace(
    dropout=mock.Mock(wraps=poplar_dropout),
    popnn_group_norm_training=mock.Mock(wraps=popnn_group_norm_training),
  )
  for name, members in {
    "tensorflow.python.ipu": {
      "ipu_strategy": types.SimpleNamespace(IPUStrategyV1=Strategy)
    },
    "tensorflow.python.ipu.ops": {"rand_ops": functions},
    "tensorflow.compiler.plugin.poplar.ops": {"gen_popnn_ops": functions},
  }.items():
    monkeypatch.setitem(sys.modules, name, types.SimpleNamespace(**members))
  return functions


# TensorFlow 2.6 empties the tensors of a function that nothing refers to.
TRACED = []


def under_strategy(function, x=X):
  TRACED.append(tf.function(function, autograph=False))
  return Strategy("/cpu:0").run(TRACED[-1], [tf.constant(x)])


def layer_norm(x):
  return normalization.layer_norm(x, None, None, [1], 0.5)


def test_dropout(poplar):
  result = under_strategy(
    lambda x: dropout.dropout(x, 0.25, [2, 1, None], [5, 6])
  )
  np.testing.assert_array_equal(result, 7 * X)
  sent = poplar.dropout.call_args.kwargs
  assert sent["rate"] == 0.25
  assert sent["noise_shape"] == [2, 1, 4]
  assert sent["ref"] is True
  assert list(tf.get_static_value(sent["seed"])) == [5, 6]


def test_dropout_without_ref_has_a_gradient(poplar):
  result = under_strategy(
    lambda x: tf.gradients(dropout.dropout(x, 0.5, ref=False), x)
  )
  np.testing.assert_array_equal(result[0], 7 * X)


def test_layer_norm_is_one_group_of_a_matrix(poplar):
  np.testing.assert_array_equal(
    under_strategy(layer_norm, X.astype("float16")), 7 * X
  )
  sent = poplar.popnn_group_norm_training.call_args.kwargs
  assert (sent["inputs"].shape, sent["gamma"].shape) == ([8, 3], [3])
  assert sent["num_groups"] == 1
  assert sent["epsilon"] == 0.5
  assert sent["data_format"] == "NHWC"


def test_a_graph_on_an_ipu_device_goes_to_poplar(poplar):
  with tf.Graph().as_default(), tf.device("/device:IPU:0"):
    layer_norm(tf.constant(X))
  poplar.popnn_group_norm_training.assert_called_once()


@marks.exhaustive
def test_everything_else_stays_portable(poplar):
  x = tf.constant(X)
  results = [layer_norm(x), tf.function(layer_norm)(x)]
  results.append(under_strategy(layer_norm, X.astype("float64")))
  with Strategy("/cpu:0").scope():
    results.append(tf.function(layer_norm)(x))
  np.testing.assert_array_equal(results, np.zeros((4, *X.shape)))
  poplar.popnn_group_norm_training.assert_not_called()
