"""`update_rules.adam` in TensorFlow's own kernel, for where ours cannot run."""

from __future__ import annotations

from typing import Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import (
  tensors,
  update_rules,
  updates,
)


def accepts(
  settings: update_rules.AdamSettings,
  weight: tf.Variable,
  slots: Sequence[tf.Variable],
) -> bool:
  """Returns whether the kernel can make this update.

  It has no AMSGrad, and has one device and one dtype, of at least 32 bits.
  """
  variables = [weight, *slots]
  step_dtype = tf.as_dtype(settings.step_dtype)
  dtypes = {step_dtype, *(variable.dtype for variable in variables)}
  return (
    len(slots) == 2
    and dtypes == {tensors.wide_dtype(step_dtype)}
    and updates.share_a_device(variables)
  )


def run(
  settings: update_rules.AdamSettings,
  gradient: tf.Tensor,
  weight: tf.Variable,
  slots: Sequence[tf.Variable],
) -> tf.Operation:
  """Updates the weight and its slots, m and v."""
  moments, rate = settings.moments, settings.learning_rate
  m, v = slots
  # The kernel adds epsilon before it debiases. So powers of zero turn its
  # debiasing off, and ours is folded into the rate and epsilon.
  root_correction_2 = tf.sqrt(moments.bias_correction_2)
  zero = tf.zeros([], rate.dtype)
  return tf.raw_ops.ResourceApplyAdam(
    var=weight.handle,
    m=m.handle,
    v=v.handle,
    beta1_power=zero,
    beta2_power=zero,
    lr=rate * root_correction_2 / moments.bias_correction_1,
    beta1=moments.beta_1,
    beta2=moments.beta_2,
    epsilon=moments.epsilon * root_correction_2,
    grad=tf.cast(gradient, rate.dtype),
  )
