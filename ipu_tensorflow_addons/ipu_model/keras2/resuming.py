"""Has a model resume training after `load_model`, as it does on Keras 2.

Keras 3's reader of .h5 files builds its own optimizers for no weights, so the
first step fails. Its reader of .keras files compiles no model whose `compile`
has been replaced, as every model's is here.
"""

from __future__ import annotations

from typing import Any, Callable, Sequence

import keras
import numpy as np

from ipu_tensorflow_addons.compat.saving import (
  optimizer_files,
  optimizer_loss_scale,
  optimizer_state,
)
from ipu_tensorflow_addons.ipu_model import patching

_Original = Callable[..., Any]


def _restore_keras2_state(
  optimizer: Any, entries: Sequence[optimizer_state.Entry]
) -> bool:
  """Restores a step and slots. Returns whether they fitted.

  Both generations make the slots of one weight in the same order.
  """
  slots = optimizer.variables[1:]
  targets, values = [optimizer.variables[0]], [entries[0].value]
  for weight in {id(e.weight): e.weight for e in entries[1:]}.values():
    if weight is None:
      return False
    if weight.trainable:
      prefix = weight.path.replace("/", "_") + "_"
      targets += [v for v in slots if v.path.split("/")[-1].startswith(prefix)]
      values += [entry.value for entry in entries if entry.weight is weight]
  return optimizer_state.assign(targets, values)


def _resume(model: Any, file: Any) -> None:
  entries = optimizer_files.read_h5(file, model)
  loaded = model.optimizer
  model.optimizer = optimizer = type(loaded).from_config(loaded.get_config())
  optimizer.build(model.trainable_variables)
  inner = getattr(optimizer, "inner_optimizer", optimizer)
  entries = optimizer_loss_scale.restore_leading(optimizer, entries)
  values = [entry.value for entry in entries]
  # Before its first step, an optimizer has at most a step and a rate.
  is_new = len(values) <= 2 and not np.any(values[0])
  if not (
    is_new
    or optimizer_state.assign(inner.variables, values)
    or _restore_keras2_state(inner, entries)
  ):

    def refuse(*_args: Any, **_kwargs: Any) -> None:
      raise ValueError(optimizer_state.lost_state_message(inner))

    vars(inner)["apply"] = refuse


def install() -> None:
  @patching.around(keras.Model, "compile_from_config")
  def _(original: _Original, model: Any, config: Any) -> None:
    if type(model).compile is not keras.Model.compile:
      original(model, config)
      return
    model.compile(**keras.saving.deserialize_keras_object(config))
    if model.optimizer is not None and model.built:
      model.optimizer.build(model.trainable_variables)

  @patching.around(keras.optimizers.Optimizer, "set_weights")
  def _(original: _Original, self: Any, weights: Any) -> None:
    if not optimizer_state.reading_h5.get():
      original(self, weights)

  @patching.around(optimizer_files.h5_format(), "load_model_from_hdf5")
  def _(original: _Original, filepath: Any, *args: Any, **kwargs: Any) -> Any:
    model = original(filepath, *args, **kwargs)
    optimizer = getattr(model, "optimizer", None)
    if optimizer is not None and not optimizer_state.ours(optimizer):
      with optimizer_files.opened_h5(filepath) as file:
        if "optimizer_weights" in file:
          _resume(model, file)
    return model
