"""The optimizers' updates in one pass or two, which are in cc/updates.h."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends.native import library, operations
from ipu_tensorflow_addons.backends.native.operations import Tensors
from ipu_tensorflow_addons.backends.portable import update_rules, updates

_MOMENTS = 7  # How many of `MomentCoefficients` are tensors.


class _Update(operations.Kernel):
  """It takes the rule's scalars, the gradient, the weight and its slots."""

  def step(self, scalars: Tensors, *operands: tf.Tensor) -> Tensors:
    """Returns the change to the weight, and the slots' next values."""
    raise NotImplementedError

  def plain(self, inputs: Tensors) -> Tensors:
    handles = [x for x in inputs if x.dtype == tf.resource]
    *scalars, gradient = inputs[: -len(handles)]
    values = [
      tf.raw_ops.ReadVariableOp(resource=x, dtype=tf.float32) for x in handles
    ]
    change, *slots = self.step(scalars, gradient, *values)
    for handle, value in zip(handles, (values[0] + change, *slots)):
      tf.raw_ops.AssignVariableOp(resource=handle, value=value)
    return []


@dataclasses.dataclass(frozen=True)
class _Adam(_Update):
  NAME = "adam"

  def step(self, scalars: Tensors, *operands: tf.Tensor) -> Tensors:
    moments = update_rules.MomentCoefficients(*scalars[:_MOMENTS])
    return update_rules.adam(
      update_rules.AdamSettings(moments, scalars[-1], "float32"), *operands
    )


@dataclasses.dataclass(frozen=True)
class _Lamb(_Update):
  NAME = "lamb"

  decays: float
  adapts: float
  weight_norm_clip: float

  def step(self, scalars: Tensors, *operands: tf.Tensor) -> Tensors:
    settings = update_rules.LambSettings(
      update_rules.MomentCoefficients(*scalars[:_MOMENTS]),
      scalars[-2],
      scalars[-1] if self.decays else None,
      bool(self.adapts),
      self.weight_norm_clip,
      "float32",
      "float32",
    )
    return update_rules.lamb(settings, *operands)


@dataclasses.dataclass(frozen=True)
class _Momentum(_Update):
  NAME = "momentum"

  nesterov: float

  def step(self, scalars: Tensors, *operands: tf.Tensor) -> Tensors:
    settings = update_rules.MomentumSettings(
      scalars[0], scalars[1], bool(self.nesterov), "float32"
    )
    return update_rules.momentum(settings, *operands)


def serves(settings: Any, variables: Sequence[tf.Variable]) -> bool:
  """Returns whether `run` can make an update: in float32, on one CPU."""
  dtypes = {
    settings.learning_rate.dtype,
    tf.as_dtype(settings.step_dtype),
    tf.as_dtype(getattr(settings, "direction_dtype", tf.float32)),
    *(variable.dtype for variable in variables),
  }
  return (
    dtypes == {tf.float32}
    and all(
      x.shape.rank == 0 for x in tf.nest.flatten(settings) if tf.is_tensor(x)
    )
    and not tf.is_tensor(getattr(settings, "weight_norm_clip", None))
    and updates.share_a_device(variables)
    and tf.DeviceSpec.from_string(variables[0].device).device_type == "CPU"
    and library.serves(tf.float32)
  )


def run(
  settings: Any, gradient: tf.Tensor, variables: Sequence[tf.Variable]
) -> tf.Operation:
  """Updates a weight and its slots, by the rule whose settings these are."""
  rate = settings.learning_rate
  kernel: _Update
  if isinstance(settings, update_rules.MomentumSettings):
    kernel, scalars = _Momentum(settings.nesterov), [rate, settings.momentum]
  elif isinstance(settings, update_rules.AdamSettings):
    kernel, scalars = _Adam(), [*settings.moments[:_MOMENTS], rate]
  else:
    decay, clip = settings.weight_decay_rate, settings.weight_norm_clip
    kernel = _Lamb(
      decay is not None,
      settings.layer_adaptation,
      math.inf if clip is None else clip,
    )
    scalars = [
      *settings.moments[:_MOMENTS],
      rate,
      rate if decay is None else decay,
    ]
  inputs = [tf.convert_to_tensor(x, tf.float32) for x in scalars]
  return operations.update(
    kernel,
    [*inputs, tf.cast(tf.convert_to_tensor(gradient), tf.float32)],
    variables,
  )
