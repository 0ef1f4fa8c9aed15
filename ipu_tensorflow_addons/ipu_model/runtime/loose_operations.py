"""Gives an IPU's arithmetic to operations that are on one, but in no program.

They are eager, or in a plain `tf.function`. `sessions` has those of sessions.
"""

from __future__ import annotations

import functools
from typing import Any, Iterable, List, NamedTuple, Sequence, Tuple

import tensorflow as tf

from ipu_tensorflow_addons.backends import graphs
from ipu_tensorflow_addons.compat import patching, tf_internals, traces
from ipu_tensorflow_addons.ipu_model.runtime import (
  errors,
  float_operations,
  floats,
  library,
  placement,
  randomness,
  system,
  tracing,
)

# The nesting of an operation's results, whether it has state, the operation,
# and the results.
_Added = Tuple[Any, bool, tf.Operation, List[tf.Tensor]]
_MAX_TRACES = 4096
_SUBJECT = "the IPU's floating_point_behaviour, or to its seed"


class _Rules(NamedTuple):
  """What a replacement was traced under. A new seed makes a new generation."""

  behaviour: floats.Behaviour
  generation: int

  @classmethod
  def in_force(cls) -> _Rules:
    return cls(floats.Behaviour.in_force(), system.state.generation)


@patching.wraps("tf_internals.op_def_library._apply_op_helper")
def round_in_plain_functions(
  add_operation: patching.Function, op_type: str, /, *args: Any, **kwargs: Any
) -> _Added:
  """An operation on an IPU overflows as it does there, in any function."""
  if _is_half_update(op_type, kwargs.values()) and _is_loose():
    behaviour = _assumed_behaviour(has_halves=True)
    if behaviour.saturates:
      update = _update(op_type, kwargs, behaviour)
      return [], True, tracing.call_with(*update), []
  *rest, op, outputs = add_operation(op_type, *args, **kwargs)
  if float_operations.has_rounded_results(op_type) and _is_loose():
    has_halves = any(x.dtype == tf.float16 for x in (*op.inputs, *outputs))
    behaviour = _assumed_behaviour(has_halves)._replace(has_gradient=True)
    if function := floats.replacement(behaviour, op.node_def):
      operation = library.Operation.of(op.node_def)
      with system.tracing_with(compiling=True):  # Its parts are not loose.
        outputs = function(operation, _seeded(behaviour), *op.inputs)
    if op_type == "Cast":
      outputs = [_with_casts_merged(op.inputs[0], outputs[0])]
  return (*rest, op, outputs)


def _with_casts_merged(value: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
  """Does as `floats.merge_casts`, given the input and the result of a cast."""
  if (value.dtype, result.dtype) == (tf.float32, tf.float16):
    result._ipu_before_cast = value
  elif result.dtype == tf.float32 and hasattr(value, "_ipu_before_cast"):
    return tf.identity(value._ipu_before_cast)
  return result


def _assumed_behaviour(has_halves: bool) -> floats.Behaviour:
  """Returns that of an operation being traced. The trace then depends on it."""
  functions = [x for x in reversed(graphs.enclosing()) if x.building_function]
  behaviour = floats.Behaviour.in_force().within(
    [graph._attr_scope_map for graph in functions]
  )
  if not has_halves:
    traces.assume(_traps, _SUBJECT)
  elif behaviour.is_stochastic:
    traces.assume(_Rules.in_force, _SUBJECT)
  else:
    traces.assume(floats.Behaviour.in_force, _SUBJECT)
  return behaviour


def _traps() -> object:
  """Returns all that decides the results of an operation without float16."""
  behaviour = floats.Behaviour.in_force()
  return behaviour.oflo, behaviour.div0, behaviour.inv


def _is_loose() -> bool:
  return (
    not system.tracing.compiling
    and tf.compat.v1.executing_eagerly_outside_functions()
    and placement.is_tracing_for_ipu()
    and placement.ipu_that_runs() is not None
  )


@patching.wraps("tf_internals.pywrap_tfe.TFE_Py_FastPathExecute")
def take_the_slow_path(
  execute: patching.Function, context: Any, op_type: str, *args: Any
) -> Any:
  """TensorFlow has two ways to run an eager operation, and one is watched."""
  if _is_watched(context.device_name, op_type):
    raise tf_internals.eager_core._FallbackException
  return execute(context, op_type, *args)


@patching.wraps("tf_internals.pywrap_tfe.TFE_Py_Execute")
def round_eager_operations(
  execute: patching.Function,
  handle: Any,
  device: str,
  name: str | bytes,
  inputs: Sequence[tf.Tensor],
  attributes: Sequence[Any],
  count: int,
) -> list[tf.Tensor] | None:
  """An eager operation on an IPU is done as a program would do it."""
  op_type = tf.compat.as_str(name)
  function = _is_watched(device, op_type) and _eager_replacement(
    op_type,
    tuple(tuple(x) if isinstance(x, list) else x for x in attributes or ()),
    tuple(x.dtype for x in inputs),
    _Rules.in_force(),
  )
  if not function:
    return execute(handle, device, name, inputs, attributes, count)
  # The caller tells any tape of the operation, as if it had been run.
  inputs = [tf.stop_gradient(x) if x.dtype.is_floating else x for x in inputs]
  with errors.untagging():
    return function(*inputs)


@functools.lru_cache(_MAX_TRACES)
def _eager_replacement(
  op_type: str,
  attributes: tuple[Any, ...],
  dtypes: tuple[tf.DType, ...],
  rules: _Rules,
) -> tracing.ConcreteFunction | None:
  """Returns the function to call in an operation's place, if it needs one."""
  with tf.Graph().as_default():
    blanks = list(map(tf.compat.v1.placeholder, dtypes))
    _, _, op, _ = _add(op_type, _keywords(op_type, blanks, attributes))
  function = floats.replacement(rules.behaviour, op.node_def)
  operation = library.Operation.of(op.node_def)
  return function and _traced(function, operation, dtypes, rules)


def _add(op_type: str, keywords: dict[str, Any]) -> _Added:
  return tf_internals.op_def_library._apply_op_helper(op_type, **keywords)


def _is_watched(device: str, op_type: str) -> bool:
  return placement.is_ipu(device) and (
    float_operations.has_rounded_results(op_type)
    or float_operations.is_update(op_type)
  )


def _keywords(
  op_type: str, inputs: Sequence[tf.Tensor], attributes: Sequence[Any]
) -> dict[str, Any]:
  """Returns the arguments of an eager operation, as `_add` takes them."""
  keywords = dict(zip(attributes[::2], attributes[1::2]))
  for x, value in zip(_inputs_of(op_type), inputs):
    keywords.pop(x.type_attr, None)
    # An operation that takes a list of tensors takes nothing else.
    keywords[x.name] = inputs if keywords.pop(x.number_attr, 0) else value
  return keywords


def _inputs_of(op_type: str) -> Sequence[Any]:
  return tf_internals.op_def_registry.get(op_type).input_arg


def _is_half_update(op_type: str, arguments: Iterable[Any]) -> bool:
  return float_operations.is_update(op_type) and any(
    tf.is_tensor(x) and x.dtype == tf.float16 for x in arguments
  )


def _update(
  op_type: str, keywords: dict[str, Any], behaviour: floats.Behaviour
) -> tuple[tracing.ConcreteFunction, list[tf.Tensor]]:
  """Returns a function that updates float16 as an IPU does, and its inputs."""
  inputs = {
    x.name: tf.convert_to_tensor(
      keywords[x.name],
      tf.float16 if x.type_attr in ("T", "dtype") else x.type or None,
    )
    for x in _inputs_of(op_type)
  }
  # It would change its variables if it were made where it belongs.
  with tf.Graph().as_default():
    blanks = {k: tf.compat.v1.placeholder(x.dtype) for k, x in inputs.items()}
    _, _, op, _ = _add(op_type, {**keywords, **blanks})
  function = _traced(
    floats.update_in_place if graphs.is_under_xla() else floats.update,
    library.Operation.of(op.node_def),
    tuple(x.dtype for x in inputs.values()),
    _Rules(behaviour, system.state.generation),
  )
  return function, list(inputs.values())


@functools.lru_cache(_MAX_TRACES)
def _traced(
  replacement: floats.Replacement,
  operation: library.Operation,
  dtypes: tuple[tf.DType, ...],
  rules: _Rules,
) -> tracing.ConcreteFunction:
  specs = [tf.TensorSpec(None, dtype) for dtype in dtypes]
  function = functools.partial(replacement, operation, _seeded(rules.behaviour))
  with tf.init_scope(), system.tracing_with(compiling=True):
    return tracing.trace_once(function, *specs)


def _seeded(behaviour: floats.Behaviour) -> floats.Behaviour:
  """Gives one operation's stochastic rounding a stream from the IPU's seed."""
  if behaviour.is_stochastic and (seeds := randomness.next_stream()):
    return behaviour._replace(seed=seeds[0], seed2=seeds[1])
  return behaviour
