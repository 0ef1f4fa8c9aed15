import collections

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from ipu_tensorflow_addons.keras.layers.ctc import (
  CTCInferenceLayer,
  CTCLoss,
  CTCPredictionsLayer,
)
from ipu_tensorflow_addons.testing import arrays, device, marks, properties
from ipu_tensorflow_addons.testing.reference import ctc as reference

SEEDS = st.integers(0, 1000)


def ints(*values):
  return np.array(values, np.int32)


def loss_and_gradient(labels, data, label_length, data_length, **arguments):
  def compute(labels, data, *lengths):
    with tf.GradientTape() as tape:
      tape.watch(data)
      loss = CTCLoss(**arguments)(labels, data, *lengths)
    return loss, tape.gradient(loss, data)

  return device.run(compute, labels, data, label_length, data_length)


@properties.quick
@given(
  labels=st.lists(st.integers(0, 1), max_size=4),
  steps=st.integers(0, 5),
  blank=st.integers(-3, 2),
  from_logits=st.booleans(),
  seed=SEEDS,
)
def test_any_target_even_empty_or_impossible(
  labels, steps, blank, from_logits, seed
):
  others = np.delete(np.arange(3, dtype=np.int32), blank)
  logits = arrays.normal(5, 1, 3, seed=seed)
  inputs = [others[labels][None], logits, ints(len(labels)), ints(steps)]
  expected = reference.mean_loss(*inputs, blank % 3)
  if not from_logits:
    inputs[1] = np.log(reference.softmax(logits)).astype(np.float32)
  result = CTCLoss(blank, from_logits)(*inputs)
  np.testing.assert_allclose(result, expected, atol=1e-5)


@marks.exhaustive
@pytest.mark.parametrize(
  "from_logits", [True, pytest.param(False, marks=marks.exhaustive)]
)
def test_long_sequences_agree_with_tensorflow(from_logits):
  logits = tf.constant(3 * arrays.normal(150, 3, 6))
  labels = np.random.default_rng(0).integers(1, 6, (3, 30), np.int32)
  lengths = ints(30, 1, 17), ints(150, 90, 40)
  with tf.GradientTape() as tape:
    tape.watch(logits)
    expected = tf.reduce_mean(
      tf.nn.ctc_loss(labels, logits, *lengths, blank_index=0)
    )
  data = logits if from_logits else tf.nn.log_softmax(logits)
  loss, gradient = loss_and_gradient(
    labels, data, *lengths, from_logits=from_logits
  )
  np.testing.assert_allclose(loss, [expected], rtol=1e-5)
  np.testing.assert_allclose(
    gradient, tape.gradient(expected, logits), atol=2e-4
  )


@marks.exhaustive
def test_an_impossible_target_spoils_no_gradient():
  labels, logits = ints([1, 1], [1, 2]), arrays.normal(2, 2, 3)
  loss, both = loss_and_gradient(
    labels, logits, ints(2, 2), ints(2, 2), from_logits=True
  )
  _, alone = loss_and_gradient(
    labels[1:], logits[:, 1:], ints(2), ints(2), from_logits=True
  )
  assert loss.tolist() == [np.inf]
  np.testing.assert_allclose(
    both, np.concatenate([0 * alone, alone / 2], 1), atol=1e-6
  )


def test_certain_data_and_padding_of_nan():
  with np.errstate(divide="ignore"):
    data = np.log([[[0, 1]], [[1, 0]], [[np.nan] * 2]]).astype(np.float32)
  loss, gradient = loss_and_gradient(ints([1]), data, ints(1), ints(2))
  np.testing.assert_allclose([*loss, *gradient.ravel()], 0, atol=1e-6)


def prefix_beam_search(probabilities, width):
  """Returns each prefix in the last beam, and its score. Class 0 is blank."""
  beams = {(): (1.0, 0.0)}
  for step in probabilities:
    grown = collections.defaultdict(lambda: np.zeros(2))
    for prefix, (in_blank, in_label) in beams.items():
      grown[prefix][0] += (in_blank + in_label) * step[0]
      for label in range(1, len(step)):
        repeats = prefix[-1:] == (label,)
        grown[prefix][1] += repeats * in_label * step[label]
        grown[(*prefix, label)][1] += (
          in_blank + in_label * (not repeats)
        ) * step[label]
    beams = dict(sorted(grown.items(), key=lambda item: -item[1].sum())[:width])
  return [(list(prefix), np.log(sum(ends))) for prefix, ends in beams.items()]


def check_a_narrow_beam(width, seed):
  logits = 2 * arrays.normal(12, 1, 4, seed=seed)
  layer = CTCInferenceLayer(beam_width=width, top_paths=width, from_logits=True)
  scores, lengths, labels = (
    part.numpy()[0] for part in layer(logits, ints(12))
  )
  paths, expected = zip(
    *prefix_beam_search(reference.softmax(logits[:, 0]), width)
  )
  assert [row[:n].tolist() for row, n in zip(labels, lengths)] == list(paths)
  np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_a_narrow_beam():
  check_a_narrow_beam(width=3, seed=0)


@marks.exhaustive
@properties.quick
@given(width=st.integers(1, 8), seed=SEEDS)
def test_a_narrow_beam_of_any_width(width, seed):
  check_a_narrow_beam(width, seed)


def test_fewer_labellings_than_paths():
  logits, lengths = arrays.normal(2, 2, 2), ints(2, 0)
  layer = CTCInferenceLayer(-1, 4, 3, from_logits=True)
  expected = reference.best_labellings(logits, lengths, 1, 3)
  for result, value in zip(device.run(layer, logits, lengths), expected):
    np.testing.assert_allclose(result, value, atol=1e-6)


@marks.exhaustive
def test_one_trace_serves_any_batch_and_length():
  def both(labels, data, label_length, length):
    return (
      CTCLoss(from_logits=True)(labels, data, label_length, length),
      CTCPredictionsLayer(from_logits=True)(data, length),
    )

  vector = tf.TensorSpec([None], tf.int32)
  signature = [
    tf.TensorSpec([None, None], tf.int32),
    tf.TensorSpec([None, None, 3]),
  ]
  step = tf.function(both, input_signature=[*signature, vector, vector])
  inputs = [
    ints([1, 2], [2, 2]),
    arrays.normal(4, 2, 3),
    ints(2, 1),
    ints(4, 3),
  ]
  loss, labels = step(*inputs)
  np.testing.assert_allclose(loss, reference.mean_loss(*inputs, 0), atol=1e-5)
  best = reference.best_labellings(inputs[1], inputs[3], 0, 1)[2][:, 0]
  np.testing.assert_array_equal(labels, best)


GOOD = [ints([1, 2]), arrays.normal(4, 1, 3), ints(2), ints(4)]


@pytest.mark.parametrize(
  ("place", "value", "words", "is_shape"),
  [
    (0, ints([1], [2]), "batch size in the data", True),
    (2, ints([2]), "lengths tensor needs to be of shape", True),
    (
      0,
      ints([1, 3]),
      r"`labels` must be classes below 3.*sample 0 has \[1 3\]",
      False,
    ),
    (0, ints([0, 1]), "other than the blank", False),
    (2, ints(3), "`label_length` must be from 0 to 2", False),
    (3, ints(5), "`data_length` must be from 0 to 4", False),
  ],
)
def test_bad_inputs(place, value, words, is_shape):
  inputs = [*GOOD[:place], value, *GOOD[place + 1 :]]
  with pytest.raises(tf.errors.InvalidArgumentError, match=words):
    CTCLoss()(*inputs)
  if not is_shape:
    assert np.isnan(tf.function(CTCLoss())(*map(tf.constant, inputs)))


def test_bad_arguments():
  with pytest.raises(ValueError, match="one of the 3 classes, but is 3"):
    CTCLoss(3)(*GOOD)
  with pytest.raises(
    ValueError, match="must not exceed beam_width=2, but is 3"
  ):
    CTCInferenceLayer(beam_width=2, top_paths=3)(GOOD[1], GOOD[3])


@pytest.mark.parametrize("place", [0, 2, 3])
def test_int64_beyond_int32_is_out_of_range(place):
  inputs = list(GOOD)
  inputs[place] = GOOD[place].astype(np.int64) + 2**32
  with pytest.raises(tf.errors.InvalidArgumentError, match="must be"):
    CTCLoss()(*inputs)


def test_a_decoder_in_a_graph_scores_a_bad_length_as_nan():
  layer = CTCInferenceLayer(beam_width=2)
  scores, _, _ = device.run(layer, arrays.normal(4, 2, 3), ints(5, 4))
  assert np.isnan(scores).tolist() == [[True], [False]]


def test_the_loss_of_an_empty_batch_is_zero():
  labels, data, *lengths = GOOD
  loss, gradient = loss_and_gradient(
    labels[:0], data[:, :0], *(n[:0] for n in lengths)
  )
  assert (loss.tolist(), gradient.shape) == ([0], (4, 0, 3))


@pytest.mark.parametrize(
  "from_logits", [pytest.param(True, marks=marks.exhaustive), False]
)
def test_padded_frames_and_labels_may_hold_anything(from_logits):
  labels = np.array([[1, 2], [2, 0]], np.int64)
  data, lengths = arrays.normal(4, 2, 3), (ints(2, 1), ints(4, 2))
  clean = loss_and_gradient(labels, data, *lengths, from_logits=from_logits)
  labels[1, 1], data[2:, 1] = 2**40, [np.nan, np.inf, -np.inf]
  dirty = loss_and_gradient(labels, data, *lengths, from_logits=from_logits)
  for result, expected in zip(dirty, clean):
    np.testing.assert_array_equal(result, expected)
