"""Compiles a model as Keras 2 had compiled it, and resumes its optimizer."""

from __future__ import annotations

import collections
from typing import Any, Sequence

import h5py
import keras

from ipu_tensorflow_addons._typing import Config, Model, Optimizer
from ipu_tensorflow_addons.compat.checkpoints import optimizer_restoration
from ipu_tensorflow_addons.compat.saving import (
  graphcore_configs,
  optimizer_files,
  optimizer_loss_scale,
  optimizer_state,
)
from ipu_tensorflow_addons.migration import safe_configs
from ipu_tensorflow_addons.migration.keras2 import hdf5_weights, values

# Keras 3's default does what these did, on one device.
_DEFAULT_REDUCTIONS = ("auto", "sum_over_batch_size")
# They chose how Keras 2.11's optimizers ran, and not what they computed.
_UNUSED_SETTINGS = ("is_legacy_optimizer", "jit_compile")


def compile_as_saved(
  model: Model, config: Config, custom_objects: values.CustomObjects
) -> None:
  """Gives a model a new optimizer, and its losses and metrics.

  Raises:
    ValueError: One of them cannot be made from the config alone.
  """
  config = values.decoded(config)
  model.compile(
    _optimizer(config["optimizer_config"], custom_objects),
    loss=_measures(config.get("loss"), keras.losses, custom_objects),
    loss_weights=config.get("loss_weights"),
    metrics=_metrics(config.get("metrics"), model, custom_objects),
    weighted_metrics=_metrics(
      config.get("weighted_metrics"), model, custom_objects
    ),
  )


def _optimizer(
  config: Config, custom_objects: values.CustomObjects
) -> Optimizer:
  name, arguments = str(config["class_name"]), dict(config["config"])
  name = name.replace("Custom>", "")  # Keras 2.11 names its new ones so.
  if "LossScaleOptimizer" in name:
    if not arguments.get("dynamic", True):
      raise values.NeedsCode("Keras 3 has no fixed loss scale.")
    return keras.optimizers.LossScaleOptimizer(
      _optimizer(arguments["inner_optimizer"], custom_objects),
      arguments["initial_scale"],
      arguments["dynamic_growth_steps"],
    )
  rate = arguments.pop("lr", arguments.get("learning_rate"))
  if values.is_object(rate):
    schedules = keras.optimizers.schedules
    rate = values.stock_object(rate, schedules, custom_objects)
  arguments = safe_configs.screened({**arguments, "learning_rate": None})
  arguments["learning_rate"] = rate
  cls = values.custom(name, custom_objects) or graphcore_configs.class_of(
    name, arguments
  )
  if cls:
    return cls.from_config(arguments)
  cls = getattr(keras.optimizers, name, None)
  if not isinstance(cls, type):
    raise values.NeedsCode(
      f"The optimizer {name!r} is neither Keras's nor ours."
    )
  if name == "Nadam":
    raise values.NeedsCode("Keras 3's Nadam takes other steps than Keras 2's.")
  if decay := arguments.pop("decay", None):
    if not isinstance(rate, float):
      raise values.NeedsCode("Keras 3 has no `decay` on top of a schedule.")
    schedule = keras.optimizers.schedules.InverseTimeDecay
    arguments["learning_rate"] = schedule(rate, 1, decay)
  return cls(
    **{k: v for k, v in arguments.items() if k not in _UNUSED_SETTINGS}
  )


def _metrics(
  config: Any, model: Model, custom_objects: values.CustomObjects
) -> Any:
  """Returns `compile`'s metrics. Keras 2 saves a list for each output."""
  metrics = _measures(config, keras.metrics, custom_objects)
  is_one_list = (
    isinstance(metrics, list)
    and len(metrics) == 1
    and isinstance(metrics[0], list)
  )
  return metrics[0] if is_one_list and len(model.outputs) == 1 else metrics


def _measures(
  config: Any, module: Any, custom_objects: values.CustomObjects
) -> Any:
  """Returns the losses or the metrics in a nest."""
  if isinstance(config, (list, tuple)):
    items = [_measures(item, module, custom_objects) for item in config]
    return [] if items == [None] else items  # That is an output with none.
  if isinstance(config, str):
    if function := values.custom(config, custom_objects):
      return function
    if config not in ("acc", "accuracy"):
      module.get(config)  # It raises for a name that is not Keras's.
    return config
  if not isinstance(config, dict):
    return config
  if not values.is_object(config):
    return {
      key: _measures(x, module, custom_objects) for key, x in config.items()
    }
  arguments = dict(config["config"])
  if arguments.get("reduction") in _DEFAULT_REDUCTIONS:
    del arguments["reduction"]
  if config["class_name"] == "MeanMetricWrapper":
    name = arguments["fn"]
    function = values.custom(name, custom_objects) or keras.metrics.get(
      str(name)
    )
    return keras.metrics.MeanMetricWrapper(function, name=arguments["name"])
  config = {**config, "config": arguments}
  return values.stock_object(config, module, custom_objects)


def resume_from_hdf5(
  model: Model, file: h5py.File, matches: Sequence[hdf5_weights.Match]
) -> None:
  """Gives a model's new optimizer the state in the file, if there is any.

  Raises:
    ValueError: Some of the state has no place in the optimizer.
  """
  if "optimizer_weights" not in file:
    return
  weights = collections.defaultdict(list)
  for match in matches:
    weights[match.name.partition(":")[0]].append(match.weight)
  entries = optimizer_files.read_h5(file, model, weights)
  optimizer = model.optimizer
  inner = getattr(optimizer, "inner_optimizer", optimizer)
  if optimizer_state.ours(optimizer):
    saved = [entry.value for entry in entries]
    fits = optimizer_state.restore(
      inner, model, entries
    ) or optimizer_state.restore_in_order(inner, model, saved)
  else:
    fits = _resume_stock(optimizer, model, entries)
  if not fits:
    raise ValueError(f"The stored state does not fit {type(inner).__name__}.")
  scale = file["optimizer_weights"].attrs.get(optimizer_loss_scale.KEY, [])
  if len(scale):
    optimizer.build(model.trainable_variables)
    optimizer_loss_scale.restore(optimizer, scale)


def _resume_stock(
  optimizer: Optimizer, model: Model, entries: Sequence[optimizer_state.Entry]
) -> bool:
  """Restores the step and the slots. Returns whether they fitted."""
  if not optimizer.built:
    optimizer.build(model.trainable_variables)
  inner: Any = getattr(optimizer, "inner_optimizer", optimizer)
  step, *slots = entries
  if any(slot.weight is None for slot in slots):
    # Keras 2.11's optimizers save what Keras 3's have, but for the rate.
    targets = [v for v in inner.variables[1:] if v is not inner._learning_rate]
  else:
    slots = [slot for slot in slots if slot.weight.trainable]
    targets = [
      optimizer_restoration.live_slot(inner, slot.weight, str(slot.slot_name))
      for slot in slots
    ]
  return all(
    target is not None for target in targets
  ) and optimizer_state.assign(
    [inner._iterations, *targets], [entry.value for entry in (step, *slots)]
  )
