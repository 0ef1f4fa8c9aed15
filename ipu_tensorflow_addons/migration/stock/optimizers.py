"""Gives a rewritten model the old one's optimizer, in Keras's own class."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np

from ipu_tensorflow_addons._typing import Model, Optimizer
from ipu_tensorflow_addons.compat.checkpoints import optimizer_restoration
from ipu_tensorflow_addons.keras import optimizers
from ipu_tensorflow_addons.migration import safe_configs
from ipu_tensorflow_addons.migration.stock import rewriting
from ipu_tensorflow_addons.migration.stock.calls import NoStockEqual

_SHARED_SETTINGS = (
  "learning_rate",
  "clipnorm",
  "clipvalue",
  "global_clipnorm",
  "weight_decay",
)
# For each of our classes: Keras's, and the settings that mean the same in both.
_EQUALS = {
  optimizers.AdamIpuOptimizer: (
    keras.optimizers.Adam,
    ("beta_1", "beta_2", "epsilon"),
  ),
  optimizers.SGDIpuOptimizer: (keras.optimizers.SGD, ("momentum", "nesterov")),
}
# With another value for one of these, ours takes steps that Keras's cannot.
_REQUIRED = {
  "amsgrad": False,
  "debiasing": True,
  "decay": 0,
  "gradient_accumulation_steps": None,
  "use_ema": False,
}


def carry_over(old: Model, new: Model, rewriter: rewriting.Rewriter) -> str:
  """Compiles `new` like `old`, with its state, and says what was done."""
  optimizer = getattr(old.optimizer, "inner_optimizer", old.optimizer)
  try:
    stock = _stock_optimizer(optimizer)
    config = safe_configs.screened(
      {**old.get_compile_config(), "optimizer": None}
    )
  except (NoStockEqual, safe_configs.Unsafe) as reason:
    return f"left out, since {reason}. Compile the model before you train it."
  arguments = keras.saving.deserialize_keras_object(config)
  scaler = old.optimizer if optimizer is not old.optimizer else None
  if scaler is not None:
    scale = scaler.dynamic_scale if scaler.built else scaler.initial_scale
    arguments["optimizer"] = keras.optimizers.LossScaleOptimizer(
      stock, float(np.asarray(scale)), scaler.dynamic_growth_steps
    )
  else:
    arguments["optimizer"] = stock
  new.compile(**arguments)
  new.optimizer.build(new.trainable_variables)
  stock._iterations.assign(np.asarray(optimizer.iterations))
  _copy_slots(optimizer, stock, new, rewriter)
  report = f"Keras's {type(stock).__name__}, at step {int(stock.iterations)}."
  if isinstance(optimizer, optimizers.AdamIpuOptimizer):
    report += " It adds epsilon before debiasing, and ours after."
  return report


def _stock_optimizer(optimizer: Optimizer) -> Optimizer:
  name, config = type(optimizer).__name__, optimizer.get_config()
  if type(optimizer).__module__.startswith("keras."):
    return type(optimizer).from_config(config)
  if type(optimizer) not in _EQUALS:
    raise NoStockEqual(f"Keras has no optimizer that takes the steps of {name}")
  for key, value in _REQUIRED.items():
    if config.get(key, value) != value:
      raise NoStockEqual(f"Keras's optimizer has nothing like {name}'s `{key}`")
  if any("16" in str(variable.dtype) for variable in optimizer.variables):
    raise NoStockEqual("Keras's optimizers cannot keep their state in 16 bits")
  cls, settings = _EQUALS[type(optimizer)]
  return cls.from_config(
    {
      key: config[key]
      for key in (*_SHARED_SETTINGS, *settings)
      if key in config
    }
  )


def _slot_names(optimizer: Optimizer) -> list[str]:
  if hasattr(optimizer, "get_slot_names") and type(optimizer) in _EQUALS:
    return list(optimizer.get_slot_names())
  return [
    name
    for name, value in vars(optimizer).items()
    if isinstance(value, list)
    and name not in ("_variables", "_trainable_variables")
  ]


def _copy_slots(
  old: Optimizer, stock: Optimizer, new: Model, rewriter: rewriting.Rewriter
) -> None:
  """Arranges each slot as its weight was arranged."""
  sources: Any = {id(weight): source for weight, source in rewriter.weights()}
  for weight in new.trainable_variables:
    source = sources.get(id(weight))
    for name in _slot_names(old):
      slot = optimizer_restoration.live_slot(
        old, source.weight if source else weight, name
      )
      target = optimizer_restoration.live_slot(stock, weight, name)
      if slot is not None and target is not None:
        value = np.asarray(slot)
        target.assign(source.arrange(value) if source else value)
