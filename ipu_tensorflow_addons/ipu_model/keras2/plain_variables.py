"""Makes a weight of each `tf.Variable` that a layer or a metric is given.

Keras 2 tracks such attributes. Keras 3 tracks only its own variables, and so
would not train, save or reset these.
"""

from __future__ import annotations

import functools
import inspect
from typing import Any, Iterator

import keras
import tensorflow as tf

from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching
from ipu_tensorflow_addons.ipu_model.keras2 import shapes

# Keras's lookup layers save these variables themselves, beside their weights.
_LOOKUP_STATISTICS = ("idf_weights", "num_documents")
_IndexLookup = keras_internals.module(
  "layers.preprocessing.index_lookup"
).IndexLookup


def _variables_in(value: Any) -> Iterator[tf.Variable]:
  """Yields the TensorFlow variables in an attribute's value."""
  if isinstance(value, tf.Variable):
    yield value
  elif isinstance(value, tf.Module):
    yield from value.variables
  elif isinstance(value, (dict, list, tuple)):
    for item in value.values() if isinstance(value, dict) else value:
      yield from _variables_in(item)


@functools.lru_cache(maxsize=None)
def _library_attributes(cls: type[object]) -> frozenset[str]:
  """Returns the attributes in which a library's layer may keep a variable.

  These are not weights, and the layer's saved files have no place for them. A
  program's subclass has those of the layer that it extends.
  """
  names: set[str] = set()
  bases: tuple[Any, ...] = cls.__mro__
  for base in bases:
    if base.__module__.startswith(shapes.WRITTEN_FOR_KERAS_3):
      names.update(inspect.signature(base.__init__).parameters)
      break
  if issubclass(cls, _IndexLookup):
    names.update(_LOOKUP_STATISTICS)
  return frozenset(names)


def _as_keras_variable(variable: tf.Variable, name: str) -> keras.Variable:
  """Returns a Keras variable whose storage is `variable` itself."""
  wrapper = keras.Variable(
    variable,
    dtype=variable.dtype.name,
    trainable=variable.trainable,
    autocast=False,
    name=name,
  )
  if wrapper._value is None:  # A symbolic build would make a copy later.
    wrapper._deferred_initialize = lambda: None
  wrapper._value = variable  # Early releases have made a copy by now.
  wrapper._constraint = variable.constraint
  return wrapper


def _new_weights(
  owner: keras.Layer | keras.Metric, name: str, value: Any
) -> Iterator[keras.Variable]:
  """Yields a weight for each variable in `value` that its owner lacks."""
  for variable in _variables_in(value):
    if all(weight._value is not variable for weight in owner.variables):
      yield _as_keras_variable(variable, name)


@patching.wraps("keras.layers.Layer.__setattr__", when=KERAS_3)
def track_variables_of_layers(
  set_attribute: patching.Function, layer: keras.Layer, name: str, value: Any
) -> None:
  """Keras 2 trains and saves a `tf.Variable` that is a layer's attribute."""
  set_attribute(layer, name, value)
  cls: type = type(layer)
  if name in _library_attributes(cls):
    return
  for weight in _new_weights(layer, name, value):
    layer._track_variable(weight)


@patching.wraps("keras.metrics.Metric.__setattr__", when=KERAS_3)
def track_variables_of_metrics(
  set_attribute: patching.Function, metric: keras.Metric, name: str, value: Any
) -> None:
  """Keras 2 resets a `tf.Variable` that is a metric's attribute."""
  set_attribute(metric, name, value)
  for weight in _new_weights(metric, name, value):
    metric._tracker.add_to_store("variables", weight)
