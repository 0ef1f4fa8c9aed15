"""`ipu.normalization_ops`: norms that make their own variables."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.backends.native import normalization
from ipu_tensorflow_addons.compat import tf_internals
from ipu_tensorflow_addons.ipu_model.ipu.ops import _guards

_EPSILON = 1.53e-5


def group_norm(
  inputs: TensorLike,
  groups: int = 2,
  channels_axis: int = -1,
  center: bool = True,
  scale: bool = True,
  epsilon: float = _EPSILON,
  param_initializers: Mapping[str, Any] | None = None,
  reuse: Any = None,
  variables_collections: Sequence[str] | Mapping[str, Any] | None = None,
  training: bool = True,
  trainable: bool = True,
  scope: Any = None,
  strided_channel_grouping: bool = True,
) -> tf.Tensor:
  """Normalizes each group of an example's channels, over all its positions.

  Args:
    inputs: `[B, ..., C]` or `[B, C, ...]`.
    groups: How many groups there are. It must divide C.
    channels_axis: 1, or the last.
    center: Whether to add a variable, `beta`.
    scale: Whether to multiply by one, `gamma`.
    epsilon: It is added to the variance.
    param_initializers: Those of the variables, by name.
    reuse: As for `tf.compat.v1.variable_scope`.
    variables_collections: Further collections for both variables, or for each.
    training: If false, the result is the same but has no gradient.
    trainable: Whether the variables are.
    scope: The variable scope, if not a new one.
    strided_channel_grouping: Whether channel c is in the group `c % groups`.
      Otherwise each group is a run of channels.
  """
  inputs = tf.convert_to_tensor(inputs)
  channels = _count_channels(inputs, channels_axis)
  _guards.check_dtype(inputs, "A norm")
  if groups > channels:
    raise ValueError(f"Invalid groups {groups} for {channels} channels.")
  if channels % groups:
    raise ValueError(
      f"{channels} channels is not commensurate with {groups} groups."
    )
  if epsilon < _EPSILON:
    tf_internals.tf_logging.warning(
      f"The epsilon value of a norm, {epsilon}, is too low for float16."
    )

  def parameter(name: str, is_wanted: bool, value: float) -> tf.Tensor:
    if not is_wanted:
      return tf.constant(value, inputs.dtype, [channels])
    extra = variables_collections
    if isinstance(extra, Mapping):
      extra = extra.get(name)
    default = tf.compat.v1.constant_initializer(value)
    return tf.compat.v1.get_variable(
      name,
      [channels],
      inputs.dtype,
      (param_initializers or {}).get(name, default),
      trainable=trainable,
      collections=[tf.compat.v1.GraphKeys.GLOBAL_VARIABLES, *(extra or ())],
      use_resource=True,
    )

  with tf.compat.v1.variable_scope(scope, "GroupNorm", reuse=reuse):
    beta, gamma = parameter("beta", center, 0), parameter("gamma", scale, 1)
    is_last = channels_axis % inputs.shape.rank == inputs.shape.rank - 1
    result = normalization.group_norm(
      inputs,
      tf.convert_to_tensor(gamma),
      tf.convert_to_tensor(beta),
      groups,
      not is_last,
      strided_channel_grouping,
      epsilon,
    )
  if training:
    return result
  return _guards.without_gradient(result, "PopnnGroupNormInference")


def layer_norm(
  inputs: TensorLike,
  channels_axis: int = -1,
  center: bool = True,
  scale: bool = True,
  epsilon: float = _EPSILON,
  param_initializers: Mapping[str, Any] | None = None,
  reuse: Any = None,
  variables_collections: Sequence[str] | Mapping[str, Any] | None = None,
  training: bool = True,
  trainable: bool = True,
  scope: Any = None,
) -> tf.Tensor:
  """Does as `group_norm`, with all the channels in one group."""
  options = (center, scale, epsilon, param_initializers, reuse)
  rest = (variables_collections, training, trainable)
  with tf.compat.v1.variable_scope(scope, "LayerNorm", reuse=reuse) as own:
    return group_norm(inputs, 1, channels_axis, *options, *rest, own)


def instance_norm(
  inputs: TensorLike,
  channels_axis: int = -1,
  center: bool = True,
  scale: bool = True,
  epsilon: float = _EPSILON,
  param_initializers: Mapping[str, Any] | None = None,
  reuse: Any = None,
  variables_collections: Sequence[str] | Mapping[str, Any] | None = None,
  training: bool = True,
  trainable: bool = True,
  scope: Any = None,
) -> tf.Tensor:
  """Does as `group_norm`, with a group for each channel."""
  groups = _count_channels(tf.convert_to_tensor(inputs), channels_axis)
  options = (center, scale, epsilon, param_initializers, reuse)
  rest = (variables_collections, training, trainable)
  with tf.compat.v1.variable_scope(scope, "InstanceNorm", reuse=reuse) as own:
    return group_norm(inputs, groups, channels_axis, *options, *rest, own)


def _count_channels(inputs: tf.Tensor, axis: int) -> int:
  rank = inputs.shape.rank
  if rank is None:
    raise ValueError("The inputs of a norm have undefined rank.")
  if not -rank <= axis < rank:
    raise ValueError(f"Axis is out of bounds: {axis}, for a rank of {rank}.")
  if axis % rank not in (1, rank - 1):
    raise ValueError(
      f"Unsupported data format: channels on axis {axis}. Use 1 or the last."
    )
  channels = inputs.shape.as_list()[axis]
  if channels is None:
    raise ValueError(
      f"The inputs, of shape {inputs.shape}, have undefined channel dimension."
    )
  return channels
