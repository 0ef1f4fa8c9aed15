"""The optimizers' updates of a variable and its slots.

Poplar has no operations for them, so an IPU runs the portable kernels too. The
functions share these arguments:

- `settings`: the rule's numbers for this step, in `arithmetic_dtype`.
- `iterations`: how many steps came before. It decides how 16-bit slots round.
- `outline`: the decorator from `hints.outliner`, or None.
"""

from __future__ import annotations

from typing import Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends.native import updates as native
from ipu_tensorflow_addons.backends.poplar import device
from ipu_tensorflow_addons.backends.portable import (
  fused_adam,
  slot_storage,
  tensors,
  update_rules,
)
from ipu_tensorflow_addons.backends.portable import updates as portable
from ipu_tensorflow_addons.backends.portable.update_rules import (
  AdamSettings,
  LambSettings,
  MomentumSettings,
  moment_coefficients,
)

__all__ = [
  "AdamSettings",
  "LambSettings",
  "MomentumSettings",
  "adam",
  "arithmetic_dtype",
  "gradient_descent",
  "lamb",
  "moment_coefficients",
  "momentum",
]


def arithmetic_dtype(dtype: tf.DType) -> tf.DType:
  """Returns float32 or float64, since half precision lacks the range."""
  return tensors.wide_dtype(dtype)


def adam(
  settings: AdamSettings,
  gradient: tf.Tensor,
  weight: tf.Variable,
  slots: Sequence[tf.Variable],
  iterations: tf.Variable,
  outline: portable.Outliner | None = None,
) -> tf.Operation:
  """Takes a step of Adam, with the slots m and v, and for AMSGrad vhat."""
  is_native = _is_native(settings, [weight, *slots])
  if not (outline or is_native) and fused_adam.accepts(settings, weight, slots):
    return fused_adam.run(settings, gradient, weight, slots)
  settings = settings._replace(moments=_for_slots(settings.moments, slots))
  return _apply(
    update_rules.adam, settings, gradient, weight, slots, iterations, outline
  )


def lamb(
  settings: LambSettings,
  gradient: tf.Tensor,
  weight: tf.Variable,
  slots: Sequence[tf.Variable],
  iterations: tf.Variable,
  outline: portable.Outliner | None = None,
) -> tf.Operation:
  """Takes a step of LAMB, with the slots m and v."""
  settings = settings._replace(moments=_for_slots(settings.moments, slots))
  return _apply(
    update_rules.lamb, settings, gradient, weight, slots, iterations, outline
  )


def momentum(
  settings: MomentumSettings,
  gradient: tf.Tensor,
  weight: tf.Variable,
  velocity: tf.Variable,
  iterations: tf.Variable,
  outline: portable.Outliner | None = None,
) -> tf.Operation:
  """Takes a step of gradient descent with momentum."""
  rule = update_rules.momentum
  return _apply(
    rule, settings, gradient, weight, [velocity], iterations, outline
  )


def gradient_descent(
  learning_rate: tf.Tensor, gradient: tf.Tensor, weight: tf.Variable
) -> tf.Operation:
  """Takes a step of gradient descent with no momentum."""
  return portable.gradient_descent(learning_rate, gradient, weight)


def _is_native(
  settings: AdamSettings | LambSettings | MomentumSettings,
  variables: Sequence[tf.Variable],
) -> bool:
  return native.serves(settings, variables) and not device.tracing_for_ipu()


def _for_slots(
  moments: update_rules.MomentCoefficients, slots: Sequence[tf.Variable]
) -> update_rules.MomentCoefficients:
  """Notes in the coefficients whether the slot v is float16."""
  return moments._replace(v_may_have_underflowed=slots[1].dtype == tf.float16)


def _apply(
  rule: update_rules.Rule,
  settings: AdamSettings | LambSettings | MomentumSettings,
  gradient: tf.Tensor,
  weight: tf.Variable,
  slots: Sequence[tf.Variable],
  iterations: tf.Variable,
  outline: portable.Outliner | None,
) -> tf.Operation:
  """Applies a rule whose slots after the first are means of squares."""
  if _is_native(settings, [weight, *slots]):
    return native.run(settings, gradient, [weight, *slots])
  has_half_slot = any(slot.dtype.size == 2 for slot in slots)
  update = portable.Update(
    rule=rule,
    dtype=settings.learning_rate.dtype,
    settings=settings,
    holds_squares=tuple(index > 0 for index in range(len(slots))),
    dither=slot_storage.dither(iterations) if has_half_slot else None,
    gradient=gradient,
    variables=[weight, *slots],
  )
  return portable.run(update, outline)
