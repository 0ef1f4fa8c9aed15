"""Arguments and attributes do what stock Keras's do, or are refused."""

import collections
import inspect

import numpy as np
import pytest
import tensorflow as tf
from tensorflow import keras

from conformance import suites, table
from conformance.case import assert_all_close, is_float
from ipu_tensorflow_addons.testing import arrays, marks

# The stock class for each of ours, and the arguments that make the two alike.
Twin = collections.namedtuple("Twin", "name arguments own_arguments")
TWINS = {
  "PopnnLSTM": Twin("LSTM", {"units": 2}, {}),
  "PopnnGRU": Twin("GRU", {"units": 2}, {}),
  "LayerNormalization": Twin("LayerNormalization", {}, {}),
  "GroupNormalization": Twin(
    "GroupNormalization", {"groups": 2}, {"strided_channel_grouping": False}
  ),
  "Embedding": Twin("Embedding", {"input_dim": 6, "output_dim": 2}, {}),
  "SerialDense": Twin(
    "Dense",
    {"units": 2},
    {"serialization_factor": 2, "serialization_dimension": "kernel_rows"},
  ),
  "Dense": Twin("Dense", {"units": 2}, {}),
}

# A value that is not the default, for each argument that stock Keras shares.
OTHER_VALUES = {
  "activation": keras.activations.hard_sigmoid,
  "axis": [1, 2],
  "center": False,
  "epsilon": 0.5,
  "go_backwards": True,
  "groups": 1,
  "implementation": 1,
  "input_dim": 8,
  "input_length": 3,
  "mask_zero": True,
  "output_dim": 4,
  "recurrent_activation": keras.activations.hard_sigmoid,
  "reset_after": False,
  "return_sequences": True,
  "return_state": True,
  "scale": False,
  "stateful": True,
  "time_major": True,
  "trainable": False,
  "unit_forget_bias": False,
  "units": 4,
  "unroll": True,
  "use_bias": False,
}
# The layers' own tests have these, whose numbers are random.
RANDOM = {"dropout", "recurrent_dropout", "seed"}


class Hook:
  """An initializer, regularizer or constraint that counts its calls."""

  def __init__(self, argument):
    self.kind, self.calls = argument.rpartition("_")[2], 0

  def __call__(self, given, dtype=None):
    self.calls += 1
    if self.kind == "initializer":
      return tf.constant(arrays.normal(*given, seed=3), dtype)
    return tf.reduce_sum(given**2) if self.kind == "regularizer" else given / 2


def is_hook(argument):
  return argument.endswith(("_initializer", "_regularizer", "_constraint"))


def shared_arguments():
  for case in table.KERAS_LAYERS:
    twin = TWINS.get(str(case))
    if twin and hasattr(keras.layers, twin.name):
      constructor = getattr(keras.layers, twin.name).__init__
      stock = inspect.signature(constructor).parameters
      for argument in sorted(set(case.defaults) & set(stock) - RANDOM):
        is_quick = twin.name in ("Embedding", "LayerNormalization")
        yield pytest.param(
          case,
          argument,
          id=f"{case}-{argument}",
          marks=() if is_quick else marks.exhaustive,
        )


def train(layer, x):
  """Returns all that two steps show of a layer, from its first weights on."""
  layer(x)
  shown = [layer.get_weights()]
  arrays.randomize_weights(layer)
  if getattr(layer, "stateful", False):
    layer.reset_states()
  optimizer = keras.optimizers.SGD(0.1)
  for _ in range(2):
    with tf.GradientTape() as tape:
      outputs = tf.nest.flatten(layer(x))
      loss = tf.reduce_sum(tf.sin(outputs[0])) + sum(layer.losses)
    trained = layer.trainable_weights
    if trained:
      gradients = map(tf.convert_to_tensor, tape.gradient(loss, trained))
      optimizer.apply_gradients(list(zip(gradients, trained)))
    mask = getattr(outputs[0], "_keras_mask", None)
    shown += [outputs, loss, layer.get_weights(), [] if mask is None else mask]
  return shown


@pytest.mark.parametrize(("case", "argument"), list(shared_arguments()))
def test_an_argument_does_what_stock_keras_does(case, argument):
  twin = TWINS[str(case)]
  x = arrays.normal(2, 3, 4) if is_float(case.inputs[0]) else case.inputs[0]
  # Initializers that are not random make the first weights comparable.
  constructor = getattr(keras.layers, twin.name).__init__
  names = inspect.signature(constructor).parameters
  fixed = {name: "ones" for name in names if name.endswith("_initializer")}
  results, values = [], []
  for cls, own in (
    (case.cls, twin.own_arguments),
    (getattr(keras.layers, twin.name), {}),
  ):
    values.append(
      Hook(argument) if is_hook(argument) else OTHER_VALUES[argument]
    )
    layer = cls(**{**twin.arguments, **own, **fixed, argument: values[-1]})
    results.append(train(layer, tf.constant(x)))
  assert_all_close(*results, 1e-4)
  if is_hook(argument):
    assert values[0].calls == values[1].calls > 0


def test_each_class_with_a_stock_namesake_has_a_twin():
  names = {str(case) for case in table.KERAS_LAYERS}
  stock = {n for n in names if hasattr(keras.layers, n.replace("Popnn", ""))}
  # All of Dropout's arguments are random.
  assert stock - set(TWINS) == {"Dropout"}, "Add a row to TWINS in this file."


def other_value(case, name):
  """Returns a value for an argument that differs from the row's, or None."""
  default = case.defaults[name]
  current = case.arguments.get(name, default)
  if isinstance(current, bool):
    return not current
  if name.endswith("activation"):
    return "sigmoid" if current != "sigmoid" else keras.activations.tanh
  if isinstance(current, float):
    return current / 2 or 0.5
  if name in case.arguments and current != default:
    return default
  return 2 * current if isinstance(current, int) else None


def shapes(layer):
  return [weight.shape for weight in layer.get_weights()]


@pytest.mark.parametrize("when", ["before_build", "after_build"])
@suites.each("case", table.KERAS_LAYERS, quick=["Dropout", "SerialDense"])
def test_an_attribute_does_what_its_argument_does_or_is_refused(case, when):
  for name in case.defaults:
    value = None if is_hook(name) else other_value(case, name)
    if value is None:
      continue
    try:
      wanted = case.built(**{name: value})
    except (ValueError, tf.errors.InvalidArgumentError):
      continue  # The value does not suit the row's inputs.
    layer = case.make() if when == "before_build" else case.built()
    if not hasattr(layer, name):
      continue
    try:
      setattr(layer, name, value)
    except AttributeError:
      continue
    case.outputs(layer, *case.tensors)
    assert shapes(layer) == shapes(wanted), (
      f"Setting `{name}` left the weights as they were. If it decides their "
      "shapes, list it in the class's _FIXED_BY_BUILD, which refuses it."
    )
    layer.set_weights(wanted.get_weights())
    results = []
    for each in (layer, wanted):
      if getattr(each, "stateful", False):
        each.reset_states()
      results.append(case.outputs(each, *case.tensors))
    np.testing.assert_equal(
      *tf.nest.map_structure(np.asarray, results), err_msg=name
    )
    assert layer.get_config()[name] == wanted.get_config()[name]
