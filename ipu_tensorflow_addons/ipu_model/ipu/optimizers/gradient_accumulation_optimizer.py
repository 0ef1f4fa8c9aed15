"""`ipu.optimizers.gradient_accumulation_optimizer`: one update per group."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons.ipu_model.ipu.optimizers import ipu_optimizer
from ipu_tensorflow_addons.ipu_model.ipu.optimizers.cross_replica_optimizer import (  # noqa: E501
  CrossReplicaOptimizer,
)
from ipu_tensorflow_addons.ipu_model.runtime import (
  accumulation,
  errors,
  markers,
)
from ipu_tensorflow_addons.ipu_model.runtime.accumulation import (
  AccumulatorDType,
  GradientAccumulationReductionMethod,
  GradsAndVars,
)

_train = tf.compat.v1.train


class GradientAccumulationOptimizerV2(ipu_optimizer.IpuOptimizer):
  """Has `opt` update once for each `num_mini_batches` gradients."""

  def __init__(
    self,
    opt: tf.compat.v1.train.Optimizer,
    num_mini_batches: int,
    offload_weight_update_variables: bool | None = None,
    replicated_optimizer_state_sharding: bool = False,
    dtype: AccumulatorDType = None,
    reduction_method: GradientAccumulationReductionMethod | str = (
      accumulation.SUM
    ),
    name: str = "GradientAccumulationOptimizerV2",
  ) -> None:
    super().__init__(opt, name)
    self._num_mini_batches = _checked_count(num_mini_batches)
    accumulation.check_offloading(
      offload_weight_update_variables, replicated_optimizer_state_sharding
    )
    self._dtype = dtype
    self._method = GradientAccumulationReductionMethod.parse(reduction_method)
    self._postponed: list[accumulation.Postponed] = []

  def compute_gradients(self, *args: Any, **kwargs: Any) -> GradsAndVars:
    with accumulation.collecting_postponed() as self._postponed:
      return super().compute_gradients(*args, **kwargs)

  def apply_gradients(
    self,
    grads_and_vars: GradsAndVars,
    global_step: tf.Variable | None = None,
    name: str | None = None,
  ) -> tf.Operation:
    count = self._num_mini_batches
    index = accumulation.next_index(count)
    totals = accumulation.accumulate_gradients(
      grads_and_vars, index, count, self._method, self._dtype
    )
    return accumulation.at_end_of_group(
      index,
      count,
      lambda: self._opt.apply_gradients(totals, global_step, name),
      self._postponed,
    )


class CrossReplicaGradientAccumulationOptimizerV2(
  GradientAccumulationOptimizerV2
):
  """Does as its base, with the mean of the replicas' accumulated gradients."""

  def __init__(
    self,
    opt: tf.compat.v1.train.Optimizer,
    num_mini_batches: int,
    offload_weight_update_variables: bool | None = None,
    replicated_optimizer_state_sharding: bool = False,
    dtype: AccumulatorDType = None,
    reduction_method: GradientAccumulationReductionMethod | str = (
      accumulation.SUM
    ),
    name: str = "CrossReplicaGradientAccumulationOptimizerV2",
  ) -> None:
    super().__init__(
      CrossReplicaOptimizer(opt),
      num_mini_batches,
      offload_weight_update_variables,
      replicated_optimizer_state_sharding,
      dtype,
      reduction_method,
      name,
    )


class GradientAccumulationOptimizer(ipu_optimizer.IpuOptimizer):
  """Gives `opt` zeros at each step, but a group's sum at the group's last.

  So `global_step` counts steps. Momentum still decays only once in a group.
  """

  def __init__(
    self,
    opt: tf.compat.v1.train.Optimizer,
    num_mini_batches: int,
    verify_usage: bool = True,
    name: str = "GradientAccumulationOptimizer",
  ) -> None:
    super().__init__(opt, name)
    self._num_mini_batches = _checked_count(num_mini_batches)
    self._verify_usage = verify_usage

  def apply_gradients(
    self,
    grads_and_vars: GradsAndVars,
    global_step: tf.Variable | None = None,
    name: str | None = None,
  ) -> tf.Operation:
    count = self._num_mini_batches
    *wrappers, innermost = self._chain()
    is_shared = any(isinstance(x, CrossReplicaOptimizer) for x in wrappers)
    check = _usage_check(innermost, self._verify_usage, is_shared)
    index = markers.checked(accumulation.next_index(count), check)
    totals = accumulation.accumulate_gradients(grads_and_vars, index, count)

    if isinstance(innermost, _train.MomentumOptimizer):
      update = accumulation.at_end_of_group(
        index, count, lambda: self._opt.apply_gradients(totals, None, name)
      )
      if global_step is None:
        return update
      return tf.group(update, global_step.assign_add(1, read_value=False))
    is_last = tf.equal(index + 1, count)
    pairs = [
      (None if g is None else tf.where(is_last, g, tf.zeros_like(g)), variable)
      for g, variable in totals
    ]
    return self._opt.apply_gradients(pairs, global_step, name)

  def _chain(self) -> list[tf.compat.v1.train.Optimizer]:
    """Returns this optimizer, and then each that is inside it."""
    chain: list[Any] = [self]
    while isinstance(chain[-1], ipu_optimizer.IpuOptimizer):
      chain.append(chain[-1]._opt)
    return chain


class CrossReplicaGradientAccumulationOptimizer(GradientAccumulationOptimizer):
  """Does as its base, with the mean of the replicas' gradients."""

  def __init__(
    self,
    opt: tf.compat.v1.train.Optimizer,
    num_mini_batches: int,
    verify_usage: bool = True,
    name: str = "CrossReplicaGradientAccumulationOptimizer",
  ) -> None:
    inner = CrossReplicaOptimizer(opt)
    super().__init__(inner, num_mini_batches, verify_usage, name)


def _checked_count(count: int) -> int:
  if count < 1:
    raise ValueError(
      f"num_mini_batches must be a positive number, but it is {count}."
    )
  return count


def _usage_check(
  optimizer: tf.compat.v1.train.Optimizer, verifies: bool, is_shared: bool
) -> markers.Check:
  """Returns the check that Poplar's compiler makes of the first of the classes.

  Args:
    optimizer: The one that makes the updates.
    verifies: Whether to refuse one for which zeros are not the same as no step.
    is_shared: Whether it gets the mean of the replicas' gradients.
  """
  has_momentum = isinstance(optimizer, _train.MomentumOptimizer)
  is_plain = isinstance(optimizer, _train.GradientDescentOptimizer)
  is_nesterov = has_momentum and optimizer._use_nesterov

  def check(target: markers.Target) -> None:
    if is_nesterov:
      fault = "Nesterov is not supported"
    elif has_momentum and target.replicas > 1 and not is_shared:
      fault = "momentum needs the cross-replica class if there are replicas"
    elif verifies and not (has_momentum or is_plain):
      fault = "only gradient descent and momentum are supported"
    else:
      return
    raise errors.failed_precondition(
      f"With GradientAccumulationOptimizer, {fault}. Please use "
      "`GradientAccumulationOptimizerV2`."
    )

  return check
