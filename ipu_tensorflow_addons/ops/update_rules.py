"""The optimizers' arithmetic, as pure functions of float32 or float64."""

from __future__ import annotations

from typing import NamedTuple

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import compilation


def widened(dtype: tf.DType) -> tf.DType:
  """Returns the dtype that has the range for an optimizer's arithmetic."""
  return tf.float64 if dtype == tf.float64 else tf.float32


class MomentCoefficients(NamedTuple):
  """What Adam and LAMB need at one step, for all variables."""

  beta_1: tf.Tensor
  beta_2: tf.Tensor
  one_minus_beta_1: tf.Tensor
  one_minus_beta_2: tf.Tensor
  bias_1: tf.Tensor
  bias_2: tf.Tensor
  epsilon: tf.Tensor
  # Whether `v` may have been cast to float16, as Graphcore's package does.
  v_may_have_vanished: bool = False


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
  biases = [1 - beta**step if debiasing else 1.0 for beta in (beta_1, beta_2)]
  values = (beta_1, beta_2, 1 - beta_1, 1 - beta_2, *biases, epsilon)
  return MomentCoefficients(*(tf.cast(value, dtype) for value in values))


def adam_direction(
  c: MomentCoefficients,
  gradient: tf.Tensor,
  m: tf.Tensor,
  v: tf.Tensor,
  vhat: tf.Tensor | None = None,
) -> tuple[tf.Tensor, ...]:
  """Returns the direction of ascent, and the next of each moment given."""
  if c.v_may_have_vanished:
    # Dividing by epsilon alone would be ruinous. This gives a step of the rate.
    v = tf.where(v == 0, tf.square(m / c.bias_1) * c.bias_2, v)
  m = c.beta_1 * m + c.one_minus_beta_1 * gradient
  v = c.beta_2 * v + c.one_minus_beta_2 * tf.square(gradient)
  variance = v / c.bias_2
  if vhat is not None:
    variance = tf.maximum(vhat, variance)
  direction = m / c.bias_1 / (tf.sqrt(variance) + c.epsilon)
  return (direction, m, v) if vhat is None else (direction, m, v, variance)


def trust_ratio(
  weight: tf.Tensor, direction: tf.Tensor, norm_clip: float | None
) -> tf.Tensor:
  """Returns LAMB's ratio of the norms, or 1 if either is zero."""
  wide = widened(weight.dtype)
  weight_norm, direction_norm = (
    tf.sqrt(tf.reduce_sum(tf.square(tf.cast(x, wide))))
    for x in (weight, direction)
  )
  if norm_clip is not None:
    weight_norm = tf.minimum(weight_norm, norm_clip)
  return tf.where(
    (weight_norm > 0) & (direction_norm > 0),
    weight_norm / direction_norm,
    tf.ones([], wide),
  )


def momentum_step(
  descent: tf.Tensor, velocity: tf.Tensor, momentum: tf.Tensor, nesterov: bool
) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns the change to the weight, and the next velocity.

  `descent` is plain gradient descent's change, `-learning_rate * gradient`.
  """
  velocity = momentum * velocity + descent
  return momentum * velocity + descent if nesterov else velocity, velocity


def adam(
  settings: tuple[MomentCoefficients, tf.Tensor, str],
  gradient: tf.Tensor,
  weight: tf.Tensor,
  *slots: tf.Tensor,
) -> tuple[tf.Tensor, ...]:
  """Like the rules below, returns the weight's change and the next slots."""
  moments, rate, step_dtype = settings
  direction, *rest = adam_direction(moments, gradient, *slots)
  return tf.cast(-rate * direction, step_dtype), *rest


class LambSettings(NamedTuple):
  moments: MomentCoefficients
  rate: tf.Tensor
  decay_rate: tf.Tensor | None
  adapts: bool
  norm_clip: float | None
  direction_dtype: str
  step_dtype: str


def lamb(
  settings: LambSettings,
  gradient: tf.Tensor,
  weight: tf.Tensor,
  m: tf.Tensor,
  v: tf.Tensor,
) -> tuple[tf.Tensor, ...]:
  direction, m, v = adam_direction(settings.moments, gradient, m, v)
  if settings.decay_rate is not None:
    # At a rate of zero, compiled code then does not read the weight here.
    decayed = direction + settings.decay_rate * weight
    direction = compilation.shortcut(
      settings.decay_rate == 0, direction, decayed
    )
  direction, rate = tf.cast(direction, settings.direction_dtype), settings.rate
  if settings.adapts:
    rate *= trust_ratio(weight, direction, settings.norm_clip)
  wide = widened(tf.as_dtype(settings.step_dtype))
  change = -tf.cast(rate, wide) * tf.cast(direction, wide)
  return tf.cast(change, settings.step_dtype), m, v


def sgd(
  settings: tuple[tf.Tensor, tf.Tensor, bool, str],
  gradient: tf.Tensor,
  weight: tf.Tensor,
  velocity: tf.Tensor,
) -> tuple[tf.Tensor, ...]:
  rate, momentum, nesterov, step_dtype = settings
  change, velocity = momentum_step(
    -rate * gradient, velocity, momentum, nesterov
  )
  return tf.cast(change, step_dtype), velocity
