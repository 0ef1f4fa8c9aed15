"""The layers as TensorFlow 1 programs use them: in graphs and sessions."""

import numpy as np
import pytest
import tensorflow as tf

from ipu_tensorflow_addons.testing import arrays, marks
from ipu_tensorflow_addons.testing.reference import recurrent as reference
from ipu_tensorflow_addons.v1.layers import rnn_ops

tf1 = tf.compat.v1
X = arrays.normal(5, 3, 4)
LENGTHS = np.array([2, 0, 5], np.int32)
SCORES = np.full((5, 3), 0.25, np.float32)


@pytest.fixture(autouse=True)
def session():
  with tf.Graph().as_default(), tf1.Session() as session:
    yield session


def variables():
  return {v.op.name: v.shape.as_list() for v in tf1.global_variables()}


@marks.exhaustive
def test_variables_follow_scopes_and_reuse():
  with tf1.variable_scope("model"):
    rnn_ops.PopnnLSTM(2)(tf.constant(X))
    rnn_ops.PopnnDynamicGRU(2, name="gru", reset_after=True)(
      tf.constant(X), LENGTHS
    )
  with tf1.variable_scope("model", reuse=True):
    rnn_ops.PopnnGRU(2, name="gru", reset_after=True)(tf.constant(X))
  assert variables() == {
    "model/popnn_lstm/kernel": [6, 8],
    "model/popnn_lstm/biases": [4, 2],
    "model/gru/kernel": [6, 6],
    "model/gru/biases": [3, 2, 2],
  }


@marks.exhaustive
def test_a_custom_getter_applies(session):
  def zeroed(getter, *args, **kwargs):
    return 0 * getter(*args, **kwargs)

  with tf1.variable_scope("model", custom_getter=zeroed):
    outputs, _ = rnn_ops.PopnnLSTM(2)(tf.constant(X))
  session.run(tf1.global_variables_initializer())
  assert not session.run(outputs).any()


@pytest.mark.parametrize(
  ("initializer", "starts"),
  [(None, [0, 1, 0]), (tf1.constant_initializer(3), [3] * 3)],
)
def test_augrus_variables(session, initializer, starts):
  rnn_ops.PopnnAUGRU(2, bias_initializer=initializer)(
    tf.constant(X), LENGTHS, SCORES
  )
  assert list(variables().items()) == [
    ("popnn_augru/kernel", [6, 6]),
    ("popnn_augru/biases", [3, 2]),
    ("popnn_augru/bias_r_u", [2, 2]),
    ("popnn_augru/bias_c", [1, 2]),
  ]
  session.run(tf1.global_variables_initializer())
  assert [
    value.mean() for value in session.run(tf1.global_variables()[1:])
  ] == starts


@marks.exhaustive
def test_augru_trains_and_restores(session, tmp_path):
  inputs = tf1.placeholder(tf.float32, [None, None, 4])
  layer = rnn_ops.PopnnAUGRU(2, seed=1)
  outputs, state = layer(inputs, LENGTHS, SCORES.T, time_major=False)
  loss = tf.reduce_sum(tf.square(state - 0.5))
  assert None not in tf.gradients(loss, tf1.trainable_variables())
  train = tf1.train.GradientDescentOptimizer(0.1).minimize(loss)
  session.run(tf1.global_variables_initializer())

  feed = {inputs: X.swapaxes(0, 1)}
  kernel = session.run(layer.kernel)
  weights = [kernel[:4], kernel[4:], np.repeat([1, 1, 0], 2)]
  expected = reference.gru(
    X, weights, np.zeros((3, 2)), LENGTHS, attention=SCORES
  )
  np.testing.assert_allclose(session.run(outputs, feed), expected[0], atol=1e-5)

  saver = tf1.train.Saver()
  path, before = (
    saver.save(session, str(tmp_path / "model")),
    session.run(loss, feed),
  )
  session.run(train, feed)
  assert session.run(loss, feed) < before
  saver.restore(session, path)
  assert session.run(loss, feed) == before


def test_members():
  layer = rnn_ops.PopnnGRU(2)
  with pytest.raises(ValueError, match="has not been built"):
    _ = layer.input_size
  with pytest.raises(RuntimeError, match="invoked before input shape is known"):
    _ = layer.canonical_weight_shape
  layer(tf.constant(X))
  assert (layer.num_layers, layer.num_units, layer.saveable) == (1, 2, False)
  assert (layer.input_size, layer.state_shape(3)) == (4, [3, 2])
  assert (layer.canonical_weight_shape, layer.canonical_bias_shapes) == (
    [6, 6],
    [3, 2],
  )


def test_refusals():
  x, invalid = tf.constant(X), tf.errors.InvalidArgumentError
  with pytest.raises(ValueError, match="Only support float16, float32"):
    rnn_ops.PopnnLSTM(2, tf.int32)
  with pytest.raises(ValueError, match="Invalid initial_state type"):
    rnn_ops.PopnnLSTM(2)(x, (tf.zeros([3, 2]),) * 2)
  with pytest.raises(invalid, match="Invalid activation type"):
    rnn_ops.PopnnGRU(2, activation="elu")(x)
  with pytest.raises(invalid, match="`seq_len` needs to be of shape"):
    rnn_ops.PopnnDynamicGRU(2)(x, LENGTHS[:2])


def test_a_keras_layer_either_trains_one_or_refuses_it():
  class Wrapper(tf.keras.layers.Layer):
    def __init__(self):
      super().__init__()
      self.gru = rnn_ops.PopnnGRU(2)

    def build(self, _):
      self.built = True

    def call(self, inputs):
      return self.gru(inputs)

  wrapper = Wrapper()
  if hasattr(tf.keras, "ops"):
    with pytest.raises(NotImplementedError, match="Keras 3 cannot train"):
      wrapper(tf.constant(X))
  else:
    wrapper(tf.constant(X))
    assert len(wrapper.trainable_weights) == 2


def test_a_length_beyond_int32_means_every_step(session):
  layer, x = rnn_ops.PopnnDynamicGRU(2), tf.constant(X)
  huge, whole = (layer(x, np.full(3, n, np.int64)) for n in (2**32 + 1, 5))
  session.run(tf1.global_variables_initializer())
  np.testing.assert_equal(*session.run([huge, whole]))
