"""The optimizers' arithmetic, as pure functions of float32 or float64.

A rule is called as `rule(settings, gradient, weight, *slots)`, and returns the
change to the weight and then the next value of each slot.
"""

from __future__ import annotations

from typing import Callable, NamedTuple, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import tensors

Rule = Callable[..., Sequence[tf.Tensor]]


class MomentCoefficients(NamedTuple):
  """What Adam and LAMB need at one step, for all variables."""

  beta_1: tf.Tensor
  beta_2: tf.Tensor
  one_minus_beta_1: tf.Tensor
  one_minus_beta_2: tf.Tensor
  bias_correction_1: tf.Tensor
  bias_correction_2: tf.Tensor
  epsilon: tf.Tensor
  # Whether `v` may have been cast to float16, as Graphcore's package does.
  v_may_have_underflowed: bool = False


def moment_coefficients(
  beta_1: tf.Tensor,
  beta_2: tf.Tensor,
  epsilon: float,
  step: tf.Tensor,
  debiasing: bool,
  dtype: tf.DType,
) -> MomentCoefficients:
  """Returns the coefficients for `step`, which counts from 1."""
  step = tf.cast(step, beta_1.dtype)
  return MomentCoefficients(
    beta_1=tf.cast(beta_1, dtype),
    beta_2=tf.cast(beta_2, dtype),
    one_minus_beta_1=tf.cast(1 - beta_1, dtype),
    one_minus_beta_2=tf.cast(1 - beta_2, dtype),
    bias_correction_1=tf.cast(1 - beta_1**step if debiasing else 1.0, dtype),
    bias_correction_2=tf.cast(1 - beta_2**step if debiasing else 1.0, dtype),
    epsilon=tf.cast(epsilon, dtype),
  )


def adam_direction(
  c: MomentCoefficients,
  gradient: tf.Tensor,
  m: tf.Tensor,
  v: tf.Tensor,
  vhat: tf.Tensor | None = None,
) -> tuple[tf.Tensor, ...]:
  """Returns the direction of ascent, and the next value of each slot given."""
  if c.v_may_have_underflowed:
    # Dividing by epsilon alone would be ruinous. With this in place of a lost
    # `v`, the step is about as large as the learning rate.
    substitute = tf.square(m / c.bias_correction_1) * c.bias_correction_2
    v = tf.where(v == 0, substitute, v)
  m = c.beta_1 * m + c.one_minus_beta_1 * gradient
  v = c.beta_2 * v + c.one_minus_beta_2 * tf.square(gradient)
  debiased_v = v / c.bias_correction_2
  if vhat is not None:
    debiased_v = tf.maximum(vhat, debiased_v)
  direction = m / c.bias_correction_1 / (tf.sqrt(debiased_v) + c.epsilon)
  return (direction, m, v) if vhat is None else (direction, m, v, debiased_v)


class AdamSettings(NamedTuple):
  """The settings of `adam`. The change is rounded to `step_dtype`."""

  moments: MomentCoefficients
  learning_rate: tf.Tensor
  step_dtype: str


def adam(
  settings: AdamSettings,
  gradient: tf.Tensor,
  weight: tf.Tensor,
  *slots: tf.Tensor,
) -> tuple[tf.Tensor, ...]:
  """Takes a step of Adam, with the slots m and v, and for AMSGrad vhat."""
  direction, *next_slots = adam_direction(settings.moments, gradient, *slots)
  change = -settings.learning_rate * direction
  return tf.cast(change, settings.step_dtype), *next_slots


class LambSettings(NamedTuple):
  """The settings of `lamb`, for one variable.

  Attributes:
    moments: The coefficients of Adam's direction.
    learning_rate: A scalar.
    weight_decay_rate: A scalar, or None if this variable does not decay.
    layer_adaptation: Whether the step is scaled by the trust ratio.
    weight_norm_clip: The most that the weight's norm counts for, or None.
    direction_dtype: What the direction is rounded to.
    step_dtype: What the change is rounded to.
  """

  moments: MomentCoefficients
  learning_rate: tf.Tensor
  weight_decay_rate: tf.Tensor | None
  layer_adaptation: bool
  weight_norm_clip: float | None
  direction_dtype: str
  step_dtype: str


def lamb(
  settings: LambSettings,
  gradient: tf.Tensor,
  weight: tf.Tensor,
  m: tf.Tensor,
  v: tf.Tensor,
) -> tuple[tf.Tensor, ...]:
  """Takes a step of LAMB: Adam's direction, scaled to the weight's norm."""
  direction, m, v = adam_direction(settings.moments, gradient, m, v)
  decay_rate = settings.weight_decay_rate
  if decay_rate is not None:
    direction += decay_rate * weight
  direction = tf.cast(direction, settings.direction_dtype)
  rate = settings.learning_rate
  if settings.layer_adaptation:
    rate *= trust_ratio(weight, direction, settings.weight_norm_clip)
  wide = tensors.wide_dtype(tf.as_dtype(settings.step_dtype))
  change = -tf.cast(rate, wide) * tf.cast(direction, wide)
  return tf.cast(change, settings.step_dtype), m, v


def trust_ratio(
  weight: tf.Tensor, direction: tf.Tensor, weight_norm_clip: float | None
) -> tf.Tensor:
  """Returns the ratio of the two norms, or 1 if either is zero."""
  wide = tensors.wide_dtype(weight.dtype)
  weight_norm = tf.sqrt(tf.reduce_sum(tf.square(tf.cast(weight, wide))))
  direction_norm = tf.sqrt(tf.reduce_sum(tf.square(tf.cast(direction, wide))))
  if weight_norm_clip is not None:
    weight_norm = tf.minimum(weight_norm, weight_norm_clip)
  return tf.where(
    (weight_norm > 0) & (direction_norm > 0),
    weight_norm / direction_norm,
    tf.ones([], wide),
  )


class MomentumSettings(NamedTuple):
  """The settings of `momentum`. The change is rounded to `step_dtype`."""

  learning_rate: tf.Tensor
  momentum: tf.Tensor
  nesterov: bool
  step_dtype: str


def momentum(
  settings: MomentumSettings,
  gradient: tf.Tensor,
  weight: tf.Tensor,
  velocity: tf.Tensor,
) -> tuple[tf.Tensor, ...]:
  """Takes a step of gradient descent with momentum, as stock Keras does."""
  descent = -settings.learning_rate * gradient
  change, velocity = momentum_step(
    descent, velocity, settings.momentum, settings.nesterov
  )
  return tf.cast(change, settings.step_dtype), velocity


def momentum_step(
  descent: tf.Tensor, velocity: tf.Tensor, decay: tf.Tensor, nesterov: bool
) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns the change to the weight, and the next velocity.

  Args:
    descent: Plain gradient descent's change, `-learning_rate * gradient`.
    velocity: The last velocity.
    decay: The momentum: the share of the velocity that remains.
    nesterov: Whether to look one step ahead.
  """
  velocity = decay * velocity + descent
  change = decay * velocity + descent if nesterov else velocity
  return change, velocity
