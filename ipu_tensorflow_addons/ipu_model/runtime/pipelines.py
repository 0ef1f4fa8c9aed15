"""Runs groups of micro-batches, through a pipeline's stages if it has any.

A schedule changes no value, so each micro-batch goes through all the stages
before the next starts. Two things about stages do show:

  - A stage gets only plain tensors from the ones before it. See `Stages`.
  - A stage works on copies of its variables. See `run_groups`.
"""

from __future__ import annotations

from typing import Any, Callable, Mapping, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest, TensorLike
from ipu_tensorflow_addons.ipu_model.runtime import (
  errors,
  loops,
  markers,
  replica_variables,
  tracing,
  variables,
)
from ipu_tensorflow_addons.ipu_model.runtime.variables import Role


class Stages:
  """Traces the stages of one micro-batch, and keeps them apart.

  Make it in the function that is being traced.
  """

  def __init__(self) -> None:
    self._graph = tf.compat.v1.get_default_graph()
    self._stage_of: dict[tf.Operation, int] = {}
    # The first stage to use each variable, and its IPU, by the handle's name.
    self._users: dict[str, tuple[int, int]] = {}

  def run(
    self,
    stage: int,
    ipu: int | None,
    function: Callable[..., Nest],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
  ) -> Nest:
    """Calls a function as part of a stage, and returns its results.

    Args:
      stage: The stage's index.
      ipu: Its IPU, or None if it may use the variables of any.
      function: It may close over variables and eager tensors.
      args: Its arguments. Tensors from other stages cross as copies.
      kwargs: Likewise.

    Raises:
      ValueError: It has used another tensor from outside the stage.
    """
    start = len(self._graph.get_operations())
    args, kwargs = tf.nest.map_structure(
      lambda x: self._carry(x, stage), (tuple(args), dict(kwargs))
    )
    entry = len(self._graph.get_operations()) - start
    results = function(*args, **kwargs)
    ops = self._graph.get_operations()[start:]
    self._stage_of.update((op, stage) for op in ops if op.type != "Placeholder")
    used = [tensor for op in ops[entry:] for tensor in op.inputs]
    for tensor in [
      *used,
      *filter(tracing.is_symbolic, tf.nest.flatten(results)),
    ]:
      if tensor.dtype == tf.resource:
        self._note_variable(tensor, stage, ipu)
      elif not self._is_available(tensor, stage):
        raise ValueError(
          f"Trying to capture the tensor {tracing.origin(tensor).name} in "
          f"stage {stage} of a pipeline, which can close over only variables "
          "and eager constants. Pass it as an input, and on from stage to "
          "stage."
        )
    return results

  def _carry(self, value: Any, stage: int) -> Any:
    """Returns a value as it arrives in a stage: a tensor, and nothing more."""
    if not tracing.is_symbolic(value) or value.dtype == tf.resource:
      return value
    if self._is_available(value, stage) and value.op.type != "Const":
      return value
    return markers.barrier(value)

  def _is_available(self, tensor: tf.Tensor, stage: int) -> bool:
    if tensor.graph is not self._graph:
      return False
    if tensor.op.type == "Placeholder":
      source = tracing.origin(tensor)
      return source is tensor or not tracing.is_symbolic(source)
    # An eager constant is captured once, by the first stage that uses it.
    is_constant = tensor.op.type == "Const"
    return is_constant or self._stage_of.get(tensor.op, stage) == stage

  def _note_variable(
    self, handle: tf.Tensor, stage: int, ipu: int | None
  ) -> None:
    is_own = variables.role_of(handle) is Role.PROGRAM
    if ipu is None or not (is_own and variables.dtype_of(handle)):
      return
    first_stage, first_ipu = self._users.setdefault(handle.name, (stage, ipu))
    if first_ipu != ipu:
      self._users[handle.name] = stage, ipu
      error = errors.unimplemented(
        f"Stage {stage} is trying to use an input of stage {first_stage}, a "
        "variable, but an input can only be used by pipeline stages on the "
        "same IPU. Put them in one stage, or on one IPU with `device_mapping`."
      )
      markers.refused(0, error)


def run_groups(
  micro_batch: Callable[[tf.Tensor], Nest],
  groups: TensorLike,
  size: TensorLike,
  is_pipeline: bool,
) -> Nest:
  """Adds groups of micro-batches to a function, and returns the last results.

  Args:
    micro_batch: Is given its place in its group. It is traced once.
    groups: How many groups there are.
    size: How many micro-batches make one.
    is_pipeline: If so, each micro-batch reads the variables as they were when
      its group began, and only the writes of the last one are kept.
  """

  def body(index: tf.Tensor) -> Nest:
    loops.enter(loops.Loop(index, size if isinstance(size, int) else None))
    results = micro_batch(index)
    return () if results is None else results  # A loop cannot carry None.

  traced = tracing.trace_once(body, tf.TensorSpec([], tf.int32))
  written = replica_variables.written_by(traced) if is_pipeline else {}
  handles = [
    x for x in written.values() if variables.role_of(x) is Role.PROGRAM
  ]

  def group(_: tf.Tensor, results: Nest) -> Nest:
    values = list(map(variables.read, handles))

    def step(index: tf.Tensor, _: Nest) -> Nest:
      for handle, value in zip(handles, values):
        variables.write(handle, value)
      return traced(index)

    return tracing.repeat(size, step, results)

  return tracing.repeat(groups, group, tracing.zeros_like_results(traced))
