"""`EffectiveTransformer` on hidden states, beyond what conformance checks."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from tensorflow import keras

from ipu_tensorflow_addons.keras.layers.effective_transformer import (
  EffectiveTransformer,
)
from ipu_tensorflow_addons.testing import (
  arrays,
  check_serialization,
  device,
  marks,
  properties,
)
from ipu_tensorflow_addons.testing.reference import attention as reference

HEADS, HEAD_SIZE, FEATURES, HIDDEN = 2, 3, 4, 7
LENGTHS = np.array([5, 0, 3, 1, 2, 5, 4, 2, 3], np.int32)
STATES = arrays.normal(len(LENGTHS), 5, FEATURES)
MASK = np.arange(5) < LENGTHS[:, None]
# The sequences that are not empty, as ids with 0 for padding.
IDS = (MASK * np.arange(1, 6, dtype=np.int32))[LENGTHS > 0]


def new_block(size=FEATURES, **arguments):
  return EffectiveTransformer(
    size,
    max_batch_size=2,
    num_attention_heads=HEADS,
    attention_head_size=HEAD_SIZE,
    **{"feed_forward_size": HIDDEN, **arguments},
  )


def built_block(inputs=STATES, **arguments):
  block = new_block(**arguments)
  block(inputs)
  arrays.randomize_weights(block)
  return block


def expected(block, states, mask, others=None, others_mask=None):
  outputs = np.zeros(states.shape)
  for row, real in enumerate(mask):
    if real.any():
      outputs[row, real] = reference.encoder_block(
        states[row, real],
        block.get_weights(),
        HEADS,
        None if others is None else others[row, others_mask[row]],
      )
  return outputs


def assert_close(result, wanted, tolerance=1e-4):
  np.testing.assert_allclose(result, wanted, rtol=tolerance, atol=tolerance)


def output_and_gradients(function, weights, states):
  with tf.GradientTape() as tape:
    tape.watch(states)
    output = function(states)
  upstream = tf.constant(arrays.normal(*STATES.shape, seed=1))
  return [output, *tape.gradient(output, [states, *weights], upstream)]


@pytest.mark.parametrize(
  "mode",
  [
    "eager",
    pytest.param("device", marks=marks.exhaustive),
    pytest.param("xla", marks=marks.exhaustive),
  ],
)
def test_it_equals_a_block_of_stock_layers_in_values_and_gradients(mode):
  stock = keras.layers
  parts = attend, norm, expand, contract, last_norm = (
    stock.MultiHeadAttention(HEADS, HEAD_SIZE),
    stock.LayerNormalization(),
    stock.Dense(HIDDEN, "relu"),
    stock.Dense(FEATURES),
    stock.LayerNormalization(),
  )

  def stock_block(x):
    x = norm(x + attend(x, x, attention_mask=tf.constant(MASK[:, None])))
    return last_norm(x + contract(expand(x))) * MASK[..., None]

  block = built_block()
  stock_block(tf.constant(STATES))
  weights = [weight for part in parts for weight in part.weights]
  for weight, value in zip(weights, block.get_weights()):
    weight.assign(value.reshape(weight.shape))

  ours = functools.partial(
    output_and_gradients, lambda x: block([x, LENGTHS]), block.weights
  )
  results = {
    "eager": ours,
    "device": functools.partial(device.run, ours),
    "xla": tf.function(ours, jit_compile=True),
  }[mode](tf.constant(STATES))
  wanted = output_and_gradients(stock_block, weights, tf.constant(STATES))
  assert len(results) == len(wanted) == 18
  for result, value in zip(results, wanted):
    assert_close(np.ravel(result), np.ravel(value))


@functools.lru_cache(maxsize=None)
def block_for_any_size():
  block = built_block()
  signature = [
    tf.TensorSpec([None, None, FEATURES]),
    tf.TensorSpec([None, None], tf.bool),
  ]

  @tf.function(input_signature=signature)
  def run(states, mask):
    with tf.GradientTape() as tape:
      tape.watch(states)
      output = block(states, mask=mask)
    return output, tape.gradient(output, [states, *block.weights])

  return block, run


@marks.exhaustive
@properties.quick
@given(
  st.integers(1, 19), st.integers(1, 6), st.floats(0, 1), st.integers(0, 9)
)
def test_padding_may_be_anywhere_and_hold_anything(rows, tokens, fill, seed):
  block, run = block_for_any_size()
  mask = np.random.default_rng(seed).random((rows, tokens)) < fill
  states = arrays.normal(rows, tokens, FEATURES, seed=seed)
  states[~mask] = np.nan
  output, gradients = run(states, mask)
  assert_close(output, expected(block, states, mask))
  assert all(np.isfinite(gradient).all() for gradient in gradients)
  assert not gradients[0].numpy()[~mask].any()


def test_a_neighbour_of_nan_does_not_spread():
  block, states = built_block(), STATES.copy()
  states[0] = np.nan
  output = device.run(block, [states, LENGTHS])
  assert_close(output[1:], expected(block, STATES, MASK)[1:])


def test_only_real_tokens_reach_the_dense_layers():
  shapes = []
  block = new_block(
    feed_forward_activation=lambda x: shapes.append(x.shape) or x
  )
  block([STATES, LENGTHS])
  assert shapes[-1] == [LENGTHS.sum(), HIDDEN]


def test_each_way_to_mark_the_padding():
  block = built_block()
  wanted = expected(block, STATES, MASK)
  for lengths in (LENGTHS.tolist(), LENGTHS[:, None], LENGTHS.astype(np.int64)):
    assert_close(block([STATES, lengths]), wanted)
  assert_close(block(STATES, mask=MASK.astype(np.int32)), wanted)
  assert_close(block(STATES), expected(block, STATES, MASK | True))
  even = np.broadcast_to(np.arange(5) % 2 == 0, MASK.shape)
  assert_close(
    block([STATES, LENGTHS], mask=even), expected(block, STATES, MASK & even)
  )


def masked_model(blocks):
  return keras.Sequential(
    [
      keras.Input((None,), dtype="int32"),
      keras.layers.Embedding(9, FEATURES, mask_zero=True),
      *(new_block() for _ in range(blocks)),
      keras.layers.GlobalAveragePooling1D(),
    ]
  )


@marks.exhaustive
def test_a_keras_mask_goes_through_a_stack_of_blocks():
  model = masked_model(2)
  arrays.randomize_weights(model)
  ids = np.array([[3, 1, 0, 0], [2, 5, 7, 8]])
  states = model.get_weights()[0][ids]
  for block in model.layers[1:3]:
    states = expected(block, states, ids > 0)
  assert_close(model.predict(ids, verbose=0), states.sum(1) / [[2], [4]])


@marks.exhaustive
def test_lengths_go_through_a_stack_of_blocks():
  states, lengths = keras.Input(STATES.shape[1:]), keras.Input(())
  first, second = new_block(), new_block()
  model = keras.Model([states, lengths], second(first([states, lengths])))
  wanted = expected(second, expected(first, STATES, MASK), MASK)
  assert_close(model([STATES, LENGTHS]), wanted)
  assert_close(second(first([STATES, LENGTHS])), wanted)


def test_half_precision_does_not_round_lengths():
  block = new_block(dtype="mixed_float16")
  states = arrays.normal(1, 2050, FEATURES)
  output = block([states, tf.constant([2049.0])])
  assert output.numpy().any(-1).sum() == 2049


@marks.exhaustive
def test_a_model_with_a_keras_mask_is_saved():
  check_serialization(masked_model(1), IDS)


@marks.exhaustive
def test_it_trains():
  model, targets = masked_model(1), STATES[LENGTHS > 0, 0]
  model.compile(keras.optimizers.SGD(0.05), "mse")
  losses = model.fit(IDS, targets, 3, epochs=10, verbose=0).history["loss"]
  assert losses[-1] < 0.9 * losses[0]


@marks.exhaustive
def test_attending_to_other_sequences():
  others, lengths = arrays.normal(len(STATES), 3, 6, seed=2), LENGTHS[::-1] % 4
  inputs = [STATES, LENGTHS, others, lengths]
  block = built_block(inputs)
  output, context = device.run(block, inputs)
  others_mask = np.arange(3) < lengths[:, None]
  assert_close(output, expected(block, STATES, MASK, others, others_mask))
  assert context.shape == (*MASK.shape, HEADS, HEAD_SIZE)
  assert (context.any((2, 3)) == MASK & (lengths[:, None] > 0)).all()

  q_mask = arrays.normal(len(STATES), HEADS) > 0
  _, fewer = device.run(block, [*inputs, q_mask])
  assert_close(fewer, context * q_mask[:, None, :, None])


def test_with_no_residual_norm_or_feed_forward_it_is_stock_attention():
  block = built_block(
    size=6,
    feed_forward_size=None,
    residual=False,
    layer_norm_output=False,
    use_scale=True,
  )
  stock = keras.layers.MultiHeadAttention(HEADS, HEAD_SIZE, output_shape=(6,))
  stock(STATES, STATES)
  scale, kernel, bias, *others = block.get_weights()
  for weight, value in zip(
    stock.weights, [kernel * scale, bias * scale, *others]
  ):
    weight.assign(value.reshape(weight.shape))
  assert_close(device.run(block, STATES), stock(STATES, STATES))


@pytest.mark.parametrize(
  ("words", "arguments", "inputs", "mask"),
  [
    ("Make `output_layer_size` 4", {"size": 6}, STATES, None),
    ("lengths equal to the number", {}, [STATES, LENGTHS[:2]], None),
    ("The mask must be", {}, STATES, MASK[:, :2]),
    ("needs hidden states", {}, [STATES[..., 0], LENGTHS] * 2, None),
    ("but got 3", {}, [STATES, LENGTHS, STATES], None),
  ],
)
def test_mistakes_are_named(words, arguments, inputs, mask):
  with pytest.raises(ValueError, match=words):
    new_block(**arguments)(inputs, mask=mask)


def test_a_block_built_for_hidden_states_refuses_token_rows():
  with pytest.raises(ValueError, match="was built for hidden states"):
    built_block(feed_forward_size=None)([STATES[..., 0], LENGTHS] * 2)


def test_vectorized_map_gives_each_examples_gradient():
  block = built_block(feed_forward_size=None)

  def gradient(example):
    with tf.GradientTape() as tape:
      loss = tf.sin(block([part[None] for part in example]))
    return tape.gradient(loss, block.weights[0])

  examples = tf.constant(STATES[:3]), tf.constant(LENGTHS[:3])
  wanted = list(map(gradient, zip(*examples)))
  assert_close(tf.vectorized_map(gradient, examples), wanted)


@marks.exhaustive
@pytest.mark.skipif(
  tf.__version__.startswith("2.16."),
  reason="Its converter aborts on a Keras 3 model, stock ones too.",
)
def test_tflite_runs_it_on_one_sequence():
  model, ids = masked_model(1), np.array([[3, 1, 0, 0]], np.int32)
  converted = tf.lite.TFLiteConverter.from_keras_model(model).convert()
  interpreter = tf.lite.Interpreter(model_content=converted)
  ((given,), (result,)) = (
    interpreter.get_input_details(),
    interpreter.get_output_details(),
  )
  interpreter.resize_tensor_input(given["index"], ids.shape)
  interpreter.allocate_tensors()
  interpreter.set_tensor(given["index"], ids)
  interpreter.invoke()
  assert_close(interpreter.get_tensor(result["index"]), model(ids))


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_norms_have_the_epsilon_and_the_place_that_are_given(norm_first):
  block = built_block(layer_norm_epsilon=0.5, norm_first=norm_first)
  wanted = reference.encoder_block(
    STATES[2, :3], block.get_weights(), HEADS, None, 0.5, norm_first
  )
  assert_close(block(STATES, mask=MASK)[2, :3], wanted)
