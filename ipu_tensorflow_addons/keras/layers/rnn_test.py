import json
from importlib import metadata

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from ipu_tensorflow_addons.keras.layers import rnn
from ipu_tensorflow_addons.testing import arrays, device, marks, properties
from ipu_tensorflow_addons.testing.reference import recurrent as reference

stock = tf.keras.layers
X = arrays.normal(3, 5, 4)
# Padded on the right, full of holes, and empty.
MASK = np.array([[1, 1, 1, 0, 0], [0, 1, 0, 1, 0], [0, 0, 0, 0, 0]], bool)

each_kind = pytest.mark.parametrize("kind", ["LSTM", "GRU"])


def pair(kind, wrap=lambda layer: layer, **arguments):
  """Returns our layer and stock Keras's, with the same weights."""
  ours, theirs = (wrap(getattr(m, kind)(2, **arguments)) for m in (rnn, stock))
  for layer in (ours, theirs):
    layer.build(X.shape)
  ours.set_weights(arrays.randomize_weights(theirs))
  return ours, theirs


def state_for(kind, directions=1):
  parts = directions * (2 if kind == "LSTM" else 1)
  return [
    tf.constant(arrays.normal(3, 2, seed=1 + part)) for part in range(parts)
  ]


def assert_same(ours, theirs):
  ours, theirs = tf.nest.flatten(ours), tf.nest.flatten(theirs)
  assert len(ours) == len(theirs)
  for a, b in zip(ours, theirs):
    np.testing.assert_allclose(a, b, atol=1e-5)


@properties.quick
@given(
  kind=st.sampled_from(["LSTM", "GRU"]),
  flags=st.fixed_dictionaries(
    dict.fromkeys(
      ["go_backwards", "return_sequences", "return_state", "use_bias"],
      st.booleans(),
    )
  ),
  reset_after=st.booleans(),
  mask=st.none() | st.just(MASK) | st.just(~MASK),
  with_state=st.booleans(),
)
def test_gives_what_stock_keras_does(
  kind, flags, reset_after, mask, with_state
):
  if kind == "GRU":
    flags["reset_after"] = reset_after
  ours, theirs = pair(kind, **flags)
  arguments = {
    "mask": None if mask is None else tf.constant(mask),
    "initial_state": state_for(kind) if with_state else None,
  }
  assert_same(ours(X, **arguments), theirs(X, **arguments))


@each_kind
@pytest.mark.parametrize("return_sequences", [False, True])
def test_bidirectional(kind, return_sequences):
  ours, theirs = pair(
    kind,
    stock.Bidirectional,
    return_sequences=return_sequences,
    return_state=True,
  )
  arguments = {"mask": tf.constant(MASK), "initial_state": state_for(kind, 2)}
  assert_same(ours(X, **arguments), theirs(X, **arguments))


@marks.exhaustive
@each_kind
def test_masks_flow_through_a_model_that_saves(kind, tmp_path):
  def model(module):
    inputs = tf.keras.Input((None, 4))
    state = [tf.keras.Input((2,)) for _ in state_for(kind)]
    make = getattr(module, kind)
    x = stock.Masking()(inputs)
    x, *_ = make(2, return_sequences=True, return_state=True)(x)
    x = make(2, return_sequences=True)(x, initial_state=state)
    return tf.keras.Model([inputs, *state], stock.Bidirectional(make(2))(x))

  ours, theirs = model(rnn), model(stock)
  ours.set_weights(arrays.randomize_weights(theirs))
  state = [part.numpy() for part in state_for(kind)]
  padded = [X * np.array([1, 1, 1, 0, 0], np.float32)[:, None], *state]
  expected = theirs([X[:, :3], *state])
  assert_same(ours.predict(padded, verbose=0), expected)
  # Keras 3.0 to 3.15 cannot load a mask from an h5 file, whatever the layers.
  release = tuple(map(int, metadata.version("keras").split(".")[:2]))
  path = tmp_path / ("a.keras" if (3, 0) <= release < (3, 16) else "a.h5")
  ours.save(path)
  assert_same(tf.keras.models.load_model(path)(padded), expected)


@each_kind
def test_stateful(kind, tmp_path):
  ours, theirs = pair(kind, stateful=True)
  step = tf.function(ours)
  first = step(X)
  assert_same([first, step(X)], [theirs(X), theirs(X)])
  assert len(ours.weights) == 3

  path = tf.train.Checkpoint(layer=ours).write(str(tmp_path / "state"))
  saved = tf.train.load_variable(
    path, "layer/states/0/.ATTRIBUTES/VARIABLE_VALUE"
  )
  np.testing.assert_array_equal(saved, ours.states[0])

  ours.reset_states()
  assert_same(ours(X), first)
  ours.reset_states([part.numpy() for part in state_for(kind)])
  resumed = ours(X)
  assert_same(resumed, ours(X, initial_state=state_for(kind)))
  assert_same(resumed, ours.states[0])


def test_a_stateful_model_in_float16_trains_and_resets():
  layer = rnn.LSTM(2, stateful=True, dtype="float16", batch_input_shape=X.shape)
  model = tf.keras.Sequential([layer])
  model.compile("sgd", "mse")
  model.fit(X, np.ones((3, 2)), batch_size=3, verbose=0)
  assert all(s.dtype == tf.float16 and s.numpy().any() for s in layer.states)
  getattr(
    model, "reset_states", layer.reset_states
  )()  # Keras 3's models lack it.
  assert not any(state.numpy().any() for state in layer.states)


def copying_gru(**arguments):
  """Returns a GRU whose output is its input plus its previous output."""
  layer = rnn.GRU(
    50, "relu", reset_after=False, return_sequences=True, **arguments
  )
  layer.build((None, None, 50))
  to_candidate = np.eye(50, 150, 100)
  layer.set_weights(
    [to_candidate, to_candidate, np.repeat([-50.0, 50.0, 0.0], 50)]
  )
  return layer


def test_dropout_has_one_mask_for_all_steps_and_only_in_training():
  layer, ones = copying_gru(dropout=0.5), np.ones((4, 3, 50), np.float32)
  sums = ones.cumsum(1)
  assert_same([layer(ones), layer(ones, training=False)], [sums, sums])
  result = device.run(layer, ones, training=True)
  kept = result[:, :1] > 0.5
  assert 0.35 < kept.mean() < 0.65
  assert_same(result, 2 * kept * sums)


def test_recurrent_dropout_has_one_mask_for_all_steps():
  layer, ones = (
    copying_gru(recurrent_dropout=0.5),
    np.ones((4, 3, 50), np.float32),
  )
  assert_same(layer(ones), ones.cumsum(1))
  result = layer(ones, training=True).numpy()
  kept = result[:, 1:2] > 2
  assert 0.35 < kept.mean() < 0.65
  assert_same(result, np.where(kept, [[1], [3], [7]], ones))


def test_hard_sigmoid_is_flat_where_it_saturates():
  layer = rnn.LSTM(1, recurrent_activation="hard_sigmoid")
  layer.build((1, 1, 1))
  layer.set_weights(
    [np.ones((1, 4)), np.ones((1, 4)), np.array([1.75, 0, 0, 0])]
  )

  def value_and_gradient(x):
    with tf.GradientTape() as tape:
      y = layer(x)
    return y, tape.gradient(y, layer.biases)

  value, gradient = device.run(
    value_and_gradient, np.ones((1, 1, 1), np.float32)
  )
  assert value.item() == pytest.approx(0.7 * np.tanh(np.tanh(1)))
  assert gradient[0] == 0 != gradient[3]


@each_kind
def test_seed_and_default_initializers(kind):
  def weights(**arguments):
    layer = getattr(rnn, kind)(2, **arguments)
    layer.build(X.shape)
    return layer.get_weights()

  assert_same(weights(seed=1), weights(seed=1, kernel_initializer=None))
  for a, b in zip(weights(seed=1)[:2], weights(seed=2)):
    assert (a != b).any()


def test_unit_forget_bias_and_the_members():
  layer = rnn.LSTM(2, bias_initializer=tf.keras.initializers.Constant(3))
  for member in (
    "input_size",
    "canonical_weight_shape",
    "canonical_bias_shapes",
  ):
    with pytest.raises(ValueError, match="has not been built yet"):
      getattr(layer, member)
  layer(X)
  layer.build(X.shape)
  assert layer.get_weights()[2].tolist() == [3, 3, 1, 1, 3, 3, 3, 3]
  names = [
    weight.name.rpartition("/")[2].partition(":")[0] for weight in layer.weights
  ]
  assert names == ["kernel", "recurrent_kernel", "biases"]
  assert (layer.num_units, layer.input_size) == (2, 4)
  assert (layer.canonical_weight_shape, layer.canonical_bias_shapes) == (
    [6, 8],
    [8],
  )
  assert layer.state_shape(3) == ([3, 2], [3, 2])
  assert layer.name.startswith("popnn_lstm")


def test_one_trace_serves_any_batch_and_length():
  layer, _ = pair("GRU", return_sequences=True, return_state=True)
  step = tf.function(layer, input_signature=[tf.TensorSpec([None, None, 4])])
  for x in (X, X[:1, :1], X[:, :0]):
    y, h = reference.gru(
      x.swapaxes(0, 1), layer.get_weights(), np.zeros((len(x), 2))
    )
    assert_same(step(x), [y.swapaxes(0, 1), h])


def test_a_config_of_graphcores_package_loads():
  config = {
    "units": 2,
    "activation": "tanh",
    "dropout_seed": None,
    "seed": None,
  }
  for dtype in (tf.float16, "float16"):
    layer = rnn.GRU.from_config({**config, "partials_dtype": dtype})
    assert '"partials_dtype": "float16"' in json.dumps(layer.get_config())


@pytest.mark.parametrize(
  ("arguments", "error", "words"),
  [
    ({"units": 0}, ValueError, "`units` must be a positive integer, but was 0"),
    (
      {"implementation": 3},
      ValueError,
      "custom GRU layer does not support implem",
    ),
    (
      {"activation": "elu"},
      ValueError,
      "does not support 'elu' as an activation",
    ),
    ({"recurrent_activation": "relu"}, ValueError, "as a recurrent activation"),
    (
      {"activation": None},
      TypeError,
      "Could not interpret activation function",
    ),
    ({"activation": lambda x: x}, TypeError, "Unrecognized function"),
    ({"dtype": "int32"}, ValueError, "Only support float16, float32"),
    ({"dropout": 1}, ValueError, "`dropout` must be in"),
  ],
)
def test_refused_arguments(arguments, error, words):
  with pytest.raises(error, match=words):
    rnn.GRU(**{"units": 2, **arguments})


def test_refused_inputs():
  for layer, shape, words in [
    (rnn.LSTM(2), (3, 4), "Expecting input_shape with 3 dims"),
    (rnn.LSTM(2), (3, 4, None), "last dimension .* should be defined"),
    (rnn.LSTM(2, stateful=True), (None, 4, 5), "batch size must be known"),
  ]:
    with pytest.raises(ValueError, match=words):
      layer.build(shape)
  layer, _ = pair("LSTM")
  with pytest.raises(ValueError, match="must be 3D"):
    layer(X[0])
  with pytest.raises(ValueError, match=r"must be the pair \(h, c\)"):
    layer(X, initial_state=tf.zeros([3, 2]))
  with pytest.raises(
    tf.errors.InvalidArgumentError, match="needs to be of shape"
  ):
    layer(X, initial_state=[tf.zeros([1, 2])] * 2)


def test_a_mask_may_be_empty_or_have_a_last_axis():
  layer, _ = pair("LSTM")
  assert_same(
    layer(X, mask=tf.constant(MASK[..., None])),
    layer(X, mask=tf.constant(MASK)),
  )
  assert_same(layer(X[:, :0], mask=tf.constant(MASK[:, :0])), np.zeros((3, 2)))


def test_keras_own_hard_sigmoid_survives_a_config():
  function = tf.keras.activations.hard_sigmoid
  ours, theirs = pair("LSTM", recurrent_activation=function)
  copy = rnn.LSTM.from_config(json.loads(json.dumps(ours.get_config())))
  copy.build(X.shape)
  copy.set_weights(ours.get_weights())
  assert_same(device.run(copy, X), theirs(X))


def test_zero_output_for_mask_survives_a_config():
  ours, theirs = pair("GRU", return_sequences=True, zero_output_for_mask=True)
  copy, mask = rnn.GRU.from_config(ours.get_config()), tf.constant(MASK)
  copy.build(X.shape)
  copy.set_weights(ours.get_weights())
  assert_same(copy(X, mask=mask), theirs(X, mask=mask))
