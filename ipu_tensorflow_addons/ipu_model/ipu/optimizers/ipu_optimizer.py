"""`ipu.optimizers.ipu_optimizer`: the base of the wrappers of optimizers."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons.ipu_model.runtime.accumulation import GradsAndVars


def is_optimizer_v2(optimizer: object) -> bool:
  """Returns whether something is an optimizer of any of Keras's packages."""
  methods = ("apply_gradients", "get_config", "get_gradients")
  is_first_kind = isinstance(optimizer, tf.compat.v1.train.Optimizer)
  return not is_first_kind and all(hasattr(optimizer, name) for name in methods)


class IpuOptimizer(tf.compat.v1.train.Optimizer):
  """A TensorFlow 1 optimizer that hands its work to another, `opt`."""

  def __init__(
    self, opt: tf.compat.v1.train.Optimizer, name: str | None = None
  ) -> None:
    if is_optimizer_v2(opt):
      raise ValueError(
        f"Should not use {type(self).__name__} to wrap V2 optimizers, such as "
        f"{type(opt).__name__}. Use the classes of keras.ipu.optimizers."
      )
    super().__init__(use_locking=False, name=name or "IpuOptimizer")
    self._opt = opt

  def get_name(self) -> str:
    return self._opt.get_name()

  def compute_gradients(self, *args: Any, **kwargs: Any) -> GradsAndVars:
    return self._opt.compute_gradients(*args, **kwargs)

  def apply_gradients(
    self,
    grads_and_vars: GradsAndVars,
    global_step: tf.Variable | None = None,
    name: str | None = None,
  ) -> tf.Operation:
    return self._opt.apply_gradients(grads_and_vars, global_step, name)

  def get_slot(self, *args: Any, **kwargs: Any) -> tf.Variable | None:
    return self._opt.get_slot(*args, **kwargs)

  def get_slot_names(self) -> list[str]:
    return self._opt.get_slot_names()

  def variables(self) -> list[tf.Variable]:
    return self._opt.variables()
