"""Gives an IPU's arithmetic to operations that are on one, but in no program.

They are eager, or in a plain `tf.function`. `sessions` has those of sessions.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons.compat import patching, tf_internals
from ipu_tensorflow_addons.ipu_model.runtime import (
  errors,
  floats,
  library,
  placement,
  system,
  tracing,
)


@patching.wraps("tf_internals.op_def_library._apply_op_helper")
def round_in_plain_functions(
  add_operation: patching.Function, op_type: str, /, *args: Any, **kwargs: Any
) -> tuple[Any, bool, tf.Operation, list[tf.Tensor]]:
  """An operation on an IPU overflows as it does there, in any function."""
  *rest, op, outputs = add_operation(op_type, *args, **kwargs)
  if floats.may_differ(op_type) and _is_loose():
    behaviour = floats.Behaviour.in_force()
    if function := floats.replacement(behaviour, op.node_def):
      operation = library.Operation.of(op.node_def)
      with system.tracing_with(compiling=True):  # Its parts are not loose.
        outputs = [function(operation, behaviour, *op.inputs)]
  return (*rest, op, outputs)


def _is_loose() -> bool:
  return (
    not system.tracing.compiling
    and tf.compat.v1.executing_eagerly_outside_functions()
    and placement.is_tracing_for_ipu()
  )


@patching.wraps("tf_internals.pywrap_tfe.TFE_Py_FastPathExecute")
def round_eager_operations(
  execute: patching.Function, context: Any, op_type: str, name: str, *args: Any
) -> Any:
  """So does an eager one, which is run again if its result is not finite."""
  result = execute(context, op_type, name, *args)
  if (
    floats.may_differ(op_type)
    and placement.is_ipu(context.device_name)
    and result.dtype in (tf.float16, tf.float32)
    and not np.isfinite(result).all()
  ):
    # The inputs come first, and then the attributes' names and values in turn.
    inputs = tf_internals.op_def_registry.get(op_type).input_arg
    keywords = {x.name: value for x, value in zip(inputs, args)}
    keywords.update(zip(args[len(inputs) :: 2], args[len(inputs) + 1 :: 2]))
    operation = getattr(tf.raw_ops, op_type)
    with errors.untagging():
      return tracing.trace_once(lambda: operation(**keywords))()
  return result
