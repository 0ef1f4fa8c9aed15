"""Runs subclasses of stock optimizers that use Keras 2's hooks, on Keras 3.

Keras 3 never calls the hooks, so such a subclass would train as its base does.
As it is defined, it is given a base from `optimizer_v2`, which calls them.
"""

from __future__ import annotations

from typing import Any

import keras

from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.optimizers import base, weight_decay
from ipu_tensorflow_addons.ipu_model.keras2 import optimizer_v2

_HOOKS = (
  "_aggregate_gradients",
  "_create_slots",
  "_prepare_local",
  "_resource_apply_dense",
  "_resource_apply_sparse",
  "_transform_gradients",
  "_transform_unaggregated_gradients",
)
# These come before the gradients, which Keras 3 computes without the optimizer.
_EARLY_HOOKS = ("_compute_gradients", "_get_gradients", "_transform_loss")

# The base that takes the place of each of Keras 3's classes.
_BASES = {
  keras.optimizers.Adam: optimizer_v2.Adam,
  keras.optimizers.SGD: optimizer_v2.SGD,
  keras.optimizers.Optimizer: optimizer_v2.OptimizerV2,
}


@patching.changes("keras.optimizers.Optimizer", when=KERAS_3)
def call_hooks_of_subclasses() -> None:
  """Keras 3 ignores a subclass's hooks, such as `_resource_apply_dense`."""
  patching.on_subclass(keras.optimizers.Optimizer, _rebase)


def _rebase(cls: Any) -> None:
  """Gives a new class a base that calls its hooks, or else makes it refuse."""
  early_hooks = [name for name in _EARLY_HOOKS if _overrides(cls, name)]
  if early_hooks:
    _refuse_construction(
      cls,
      f"overrides {early_hooks}, which Keras 3 never calls in time. Use "
      "`gradient_transformers` or `LossScaleOptimizer`",
    )
  hooks = [name for name in _HOOKS if hasattr(cls, name)]
  if not hooks or issubclass(cls, base.Optimizer):
    return
  stock = next(c for c in cls.__mro__ if c.__module__.startswith("keras."))
  if stock in _BASES:
    others = [other for other in cls.__bases__ if other is not stock]
    cls.__bases__ = (*others, _BASES[stock])
    weight_decay.watch_constructor(cls)
  else:
    _refuse_construction(
      cls,
      f"overrides {hooks}, which Keras 3's {stock.__name__} never calls. "
      "Derive it from Adam, SGD or Optimizer",
    )


def _overrides(cls: type, hook: str) -> bool:
  """Returns whether a class has a hook that is not the default one."""
  return getattr(cls, hook, None) not in (None, getattr(base.Optimizer, hook))


def _refuse_construction(cls: Any, reason: str) -> None:
  """Makes a class's constructor raise. A program may define it, unused."""

  def refuse(*_args: Any, **_kwargs: Any) -> None:
    raise NotImplementedError(f"{cls.__name__} {reason}, or use Keras 2.")

  cls.__init__ = refuse
