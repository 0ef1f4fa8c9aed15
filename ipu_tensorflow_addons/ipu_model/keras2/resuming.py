"""Has a model resume training after `load_model`, as it does on Keras 2."""

from __future__ import annotations

from typing import Any, Sequence

import h5py
import keras
import numpy as np

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.saving import (
  optimizer_files,
  optimizer_loss_scale,
  optimizer_state,
)


@patching.wraps("keras.Model.compile_from_config", when=KERAS_3)
def compile_loaded_model(
  compile_from_config: patching.Function,
  model: keras.Model,
  config: _typing.Config,
) -> None:
  """Keras 3 would take a patched `compile` for a subclass's, and skip it."""
  if type(model).compile is not keras.Model.compile:
    compile_from_config(model, config)
    return
  model.compile(**keras.saving.deserialize_keras_object(config))
  if model.optimizer is not None and model.built:
    model.optimizer.build(model.trainable_variables)


@patching.wraps("keras.optimizers.Optimizer.set_weights", when=KERAS_3)
def ignore_weights_from_h5_reader(
  set_weights: patching.Function,
  optimizer: keras.Optimizer,
  weights: Sequence[np.ndarray],
) -> None:
  """Keras 3's reader sets them too early, before the optimizer has slots."""
  if not optimizer_state.reading_h5.get():
    set_weights(optimizer, weights)


@patching.wraps(
  "keras.src.saving.hdf5_format:load_model_from_hdf5", when=KERAS_3
)
def resume_stock_optimizer_from_h5(
  load_model: patching.Function, filepath: Any, *args: Any, **kwargs: Any
) -> keras.Model:
  """Keras 3 builds the optimizer for no weights, so its first step fails."""
  model = load_model(filepath, *args, **kwargs)
  optimizer = getattr(model, "optimizer", None)
  if optimizer is not None and not optimizer_state.ours(optimizer):
    with optimizer_files.opened_h5(filepath) as file:
      if "optimizer_weights" in file:
        _replace_optimizer(model, file)
  return model


def _replace_optimizer(model: keras.Model, file: h5py.File) -> None:
  """Builds a model a new optimizer, and gives it the state in the file.

  If the state does not fit, the model can still predict, but not train.
  """
  entries = optimizer_files.read_h5(file, model)
  optimizer = type(model.optimizer).from_config(model.optimizer.get_config())
  model.optimizer = optimizer
  optimizer.build(model.trainable_variables)
  entries = optimizer_loss_scale.restore_leading(optimizer, entries)
  inner = getattr(optimizer, "inner_optimizer", optimizer)
  if _restore(inner, entries):
    return

  def refuse(*_args: Any, **_kwargs: Any) -> None:
    raise ValueError(optimizer_state.lost_state_message(inner))

  vars(inner)["apply"] = refuse


def _restore(
  optimizer: keras.Optimizer, entries: Sequence[optimizer_state.Entry]
) -> bool:
  """Restores what either Keras saved. Returns whether it fitted."""
  values = [entry.value for entry in entries]
  # Before its first step, an optimizer has at most a step count and a rate.
  if len(values) <= 2 and not np.any(values[0]):
    return True
  if optimizer_state.assign(optimizer.variables, values):
    return True
  return _restore_in_keras_2_order(optimizer, entries)


def _restore_in_keras_2_order(
  optimizer: keras.Optimizer, entries: Sequence[optimizer_state.Entry]
) -> bool:
  """Restores a step count and slots. Returns whether they fitted.

  Keras 2 groups the slots by kind, but those of any one weight come in the same
  order as in Keras 3.
  """
  step_count, *slots = optimizer.variables
  targets, values = [step_count], [entries[0].value]
  weights = {id(entry.weight): entry.weight for entry in entries[1:]}
  for weight in weights.values():
    if weight is None:
      return False
    if weight.trainable:
      # Keras 3 names a slot after its weight.
      prefix = weight.path.replace("/", "_") + "_"
      targets += [s for s in slots if s.path.split("/")[-1].startswith(prefix)]
      values += [entry.value for entry in entries if entry.weight is weight]
  return optimizer_state.assign(targets, values)
