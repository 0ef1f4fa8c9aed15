"""Reaches a model's variables, and saves and loads it, on either Keras."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer, Model, Nest, Variable
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.compat.saving import late_keras2


def variable(weight: Variable) -> tf.Variable:
  """Returns the TensorFlow variable that holds a weight."""
  return weight if isinstance(weight, tf.Variable) else weight.value


def variables(owner: object) -> list[Variable]:
  """Returns the variables that a layer, model or module has so far."""
  try:
    return list(getattr(owner, "variables", ()))
  except ValueError:  # Keras 2, for a model that is not built.
    return []


def layers_of(model: Model) -> list[Layer]:
  """Returns a layer or model, and every layer inside it."""
  return list(model._flatten_layers())


def optimizer_variables(model: Model) -> list[Variable]:
  """Returns all the state of a model's optimizer, creating any that is due."""
  optimizer = getattr(model, "optimizer", None)
  if optimizer is None:
    return []
  if KERAS_3:
    if not optimizer.built:
      optimizer.build(model.trainable_variables)
    return list(optimizer.variables)
  inner = getattr(optimizer, "inner_optimizer", optimizer)
  create = getattr(inner, "_create_all_weights", None) or inner.build
  create(model.trainable_variables)
  loss_scale = getattr(optimizer, "_loss_scale", None)
  return [*inner.variables(), *getattr(loss_scale, "_weights", {}).values()]


def formats(model: Model) -> list[str]:
  """Returns the formats from which `load_model` can give this model back."""
  is_functional = hasattr(model, "_nodes_by_depth")
  offered = {
    "keras": KERAS_3 or late_keras2.IN_USE,
    "h5": is_functional or isinstance(model, keras.Sequential),
    "saved_model": not KERAS_3,
  }
  return [name for name, is_offered in offered.items() if is_offered]


def load(path: str, custom_objects: dict[str, Any]) -> Model:
  """Loads a model, with its optimizer's state, from one of `formats`."""
  model = keras.models.load_model(path, custom_objects)
  if path.endswith("saved_model") and model.optimizer:
    # Keras 2 starts the optimizer of a SavedModel afresh.
    model.load_weights(path)
  return model


def export(model: Model, path: str, signature: Nest) -> None:
  """Writes a SavedModel with `serve` and `trainable_variables`."""
  if KERAS_3 and isinstance(model, keras.Model):
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", model.__call__, [signature])
    archive.write_out(path)
    return
  module = tf.train.Checkpoint(
    variables=list(model.variables),
    trainable_variables=list(model.trainable_variables),
  )
  module.serve = tf.function(lambda x: model(x), input_signature=[signature])
  tf.saved_model.save(module, path)
