"""What lies in masked or padded places reaches no output and no gradient."""

import dataclasses
import inspect

import numpy as np
import pytest
import tensorflow as tf

from conformance import suites, table
from conformance.case import assert_all_close, is_float
from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.testing import arrays, device


def takes_a_keras_mask(case):
  first = case.inputs[0]
  is_sequence = is_float(first) and first.ndim >= 3
  return (
    is_sequence
    and case.differentiable
    and not case.padding
    and case.make().supports_masking
  )


def behind_masking(case):
  """Returns the row with a Keras mask on its first input's first two axes."""
  shape = case.inputs[0].shape[:2]
  mask = np.arange(np.prod(shape)).reshape(shape) % 3 != 1
  # As in Graphcore's package, its masked outputs follow from finite padding.
  # Models that drop the mask later have been trained on those.
  is_dense = case.cls is layers.SerialDense
  names = inspect.signature(case.cls.call).parameters
  reads_mask = "mask" in names and not is_dense

  def call(layer, first, *others):
    first = tf.identity(first)
    first._keras_mask = tf.constant(mask)
    outputs = case.call(layer, first, *others)
    if reads_mask:
      return outputs
    # This layer works place by place, and hands the mask on with its outputs.
    return tf.where(outputs._keras_mask[..., None], outputs, 0.0)

  return dataclasses.replace(case, call=call, padding={0: ~mask})


CASES = [
  *(case for case in table.LAYERS if case.padding),
  *map(behind_masking, filter(takes_a_keras_mask, table.KERAS_LAYERS)),
]


def filled(case, junk):
  inputs = [array.copy() for array in case.inputs]
  for index, places in case.padding.items():
    inputs[index][places] = junk if is_float(inputs[index]) else 2**30
  return inputs


@pytest.mark.parametrize("case", CASES, ids=str)
@suites.each("mode", ["eager", "device"], quick=["eager"])
def test_padding_counts_for_nothing(case, mode):
  compute = case.with_gradients(case.built())
  traced = tf.function(compute)

  def run(inputs):
    if mode == "device":
      return device.run(traced, *inputs)
    return compute(*map(tf.constant, inputs))

  clean = run(case.inputs)
  for junk in (np.nan, -np.inf, 1e30):
    assert_all_close(run(filled(case, junk)), clean, 1e-6)


def test_each_row_that_takes_lengths_says_where_its_padding_is():
  def takes_lengths(case):
    names = inspect.signature(case.cls.call).parameters
    return any(name.endswith(("_len", "_length", "lengths")) for name in names)

  rows = list(filter(takes_lengths, table.LAYERS))
  assert rows
  assert [str(case) for case in rows if not case.padding] == []


@pytest.mark.parametrize(
  "make", [layers.GroupNormalization, lambda: layers.LSTM(2)]
)
def test_time_distributed_hands_on_the_mask(make):
  layer, real = make(), arrays.normal(2, 2, 3, 4)
  stock = tf.keras.layers
  model = tf.keras.Sequential(
    [
      tf.keras.Input((2, 8, 4), 2),
      stock.Masking(),
      stock.TimeDistributed(layer),
    ]
  )
  result = model(np.pad(real, [(0, 0), (0, 0), (0, 5), (0, 0)]))[:, 1]
  assert_all_close(result[:, :3], layer(real[:, 1]))
