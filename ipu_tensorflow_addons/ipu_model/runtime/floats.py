"""Edits the arithmetic of a program, so that it rounds and fails as an IPU's.

An operation on float16 is done in float32, and its result is then rounded by
the IPU's rules: see `Behaviour`. Poplar's IPU Model has none of those rules.
"""

from __future__ import annotations

import functools
from typing import Any, Callable, Mapping, NamedTuple, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.compat import tf_internals
from ipu_tensorflow_addons.compat.tf_internals import NodeDef
from ipu_tensorflow_addons.ipu_model.runtime import (
  errors,
  float_operations,
  library,
  markers,
  system,
)
from ipu_tensorflow_addons.sdk import flags

# The attribute that `ipu.scopes.stochastic_rounding` sets, and its key there.
FRONTEND_ATTRIBUTES = "_XlaFrontendAttributes"
STOCHASTIC_ROUNDING = "STOCHASTIC_ROUNDING"

_HALF, _FLOAT = tf.float16.as_datatype_enum, tf.float32.as_datatype_enum
_LARGEST_HALF = 65504.0
_FIRST_OVERFLOW = 65520.0  # Rounding to nearest takes this to infinity.
_SMALLEST_NORMAL_HALF, _HALF_EPSILON = 2.0**-14, 2.0**-10
_EXPONENT_BITS = 0x7F800000  # Of a float32.
# The name that gives each run of a VarHandleOp a new variable.
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

# It takes an operation, a behaviour and the inputs, and returns any results.
Replacement = Callable[..., Any]


class Behaviour(NamedTuple):
  """How arithmetic rounds and fails. The default is that of IEEE 754.

  Attributes:
    saturates: Whether float16 has the hardware's rules. It then overflows to
      its largest value, and its division by zero gives NaN.
    nanoo: Whether it overflows to NaN instead.
    oflo: Whether overflow stops the run.
    div0: Whether division by zero does.
    inv: Whether an invalid operation does.
    is_stochastic: Whether float16 rounds up or down at random.
    has_gradient: Whether gradients must pass through the rounding unchanged.
      A program has had its own taken before it is edited.
    seed: With `seed2`, TensorFlow's seeds for that. A program sets its own.
  """

  saturates: bool = False
  nanoo: bool = False
  oflo: bool = False
  div0: bool = False
  inv: bool = False
  is_stochastic: bool = False
  has_gradient: bool = False
  seed: int = 0
  seed2: int = 0

  @classmethod
  def in_force(cls) -> Behaviour:
    if flags.use_ipu_model():
      return cls()
    set_all = system.option("floating_point_behaviour.set_all")
    nanoo, oflo, div0, inv, esr = (
      bool(set_all or system.option(f"floating_point_behaviour.{name}"))
      for name in ("nanoo", "oflo", "div0", "inv", "esr")
    )
    return cls(True, nanoo, oflo, div0, inv, esr)

  @property
  def traps(self) -> bool:
    return self.oflo or self.div0 or self.inv

  def within(self, scopes: Sequence[Mapping[str, Any]]) -> Behaviour:
    """Obeys the last `stochastic_rounding` scope among some attributes."""
    for attributes in reversed(scopes):
      if self.saturates and FRONTEND_ATTRIBUTES in attributes:
        pairs = tf_internals.xla_data_pb2.FrontendAttributes.FromString(
          attributes[FRONTEND_ATTRIBUTES].s
        )
        value = pairs.map.get(STOCHASTIC_ROUNDING)
        if value in ("THREESTATE_ON", "THREESTATE_OFF"):
          return self._replace(is_stochastic=value == "THREESTATE_ON")
    return self


def merge_casts(node: NodeDef, editor: library.Editor) -> None:
  """Skips a cast to float16 whose result is only cast back."""
  if node.op != "Cast" or not _casts(node, _HALF, _FLOAT):
    return
  source = editor.producer(node.input[0])
  while source and source.op == "Identity" and not markers.kind_of(source):
    source = editor.producer(source.input[0])
  if source and source.op == "Cast" and _casts(source, _FLOAT, _HALF):
    node.input[0], node.attr["SrcT"].type = source.input[0], _FLOAT


def replacement(behaviour: Behaviour, node: NodeDef) -> Replacement | None:
  """Returns one for a node whose result would differ on an IPU, or stop it."""
  function: Replacement
  if node.op in float_operations.ROUNDED:
    dtype, function = node.attr["T"].type, _compute
  elif node.op == "Cast":
    dtype, function = node.attr["DstT"].type, _cast
    if behaviour.inv and tf.as_dtype(dtype).is_integer:
      dtype = node.attr["SrcT"].type
    elif dtype != _HALF or node.attr["SrcT"].type == _HALF:
      return None
  elif float_operations.is_update(node.op):
    dtype = node.attr["dtype" if "dtype" in node.attr else "T"].type
    function = update
  else:
    return None
  if dtype == _HALF:
    is_needed = behaviour.saturates or node.op in float_operations.WIDE
  else:
    is_needed = dtype == _FLOAT and behaviour.traps and function is not update
  return function if is_needed else None


def round_as_an_ipu(
  behaviour: Behaviour, node: NodeDef, editor: library.Editor
) -> None:
  """Gives a node of a program its replacement, if it needs one."""
  if function := replacement(behaviour, node):
    scopes = [each.attr for each in (*editor.callers, node)]
    editor.replace(node, function, behaviour.within(scopes))


def _casts(node: NodeDef, source: int, target: int) -> bool:
  return (node.attr["SrcT"].type, node.attr["DstT"].type) == (source, target)


# The functions that nodes are replaced with.


def _compute(
  operation: library.Operation, behaviour: Behaviour, *inputs: tf.Tensor
) -> list[tf.Tensor]:
  wide = list(map(_widen, inputs))
  results = _in_float32(operation).apply(*wide)
  outputs = tf_internals.op_def_registry.get(operation.type).output_arg
  # The others are a batch normalization's statistics, which are float32.
  return [
    _round(operation, behaviour, wide, y) if output.type_attr == "T" else y
    for output, y in zip(outputs, results)
  ]


def _round(
  operation: library.Operation,
  behaviour: Behaviour,
  wide: Sequence[tf.Tensor],
  result: tf.Tensor,
) -> tf.Tensor:
  """Rounds one result of an operation that was done on `wide` inputs."""
  is_pole: tf.Tensor | bool = False
  if operation.type in float_operations.DIVISIONS:
    is_pole = tf.math.is_inf(result) & tf.equal(wide[-1], 0)
  dtype = tf.as_dtype(operation.node.attr["T"].type)
  if operation.type in float_operations.STEEP and dtype == tf.float16:
    is_true = _inherits_an_infinity(operation, wide)
    result = tf.where(is_true, result, _without_infinities(result))
  return _finish(result, dtype, behaviour, wide, is_pole)


def _inherits_an_infinity(
  operation: library.Operation, wide: Sequence[tf.Tensor]
) -> tf.Tensor:
  """Returns where the result of a steep operation has an infinite input."""
  if operation.type in float_operations.POWERS:
    return functools.reduce(tf.logical_or, map(tf.math.is_inf, wide))
  factors, *others = wide
  only_infinities = tf.where(tf.math.is_inf(factors), factors, 1.0)
  return tf.math.is_inf(
    _in_float32(operation).apply(only_infinities, *others)[0]
  )


def _cast(
  operation: library.Operation, behaviour: Behaviour, value: tf.Tensor
) -> list[tf.Tensor]:
  dtype = tf.as_dtype(operation.node.attr["DstT"].type)
  wide = tf.cast(value, tf.float32)
  if dtype == tf.float16:
    return [_finish(wide, dtype, behaviour, [wide])]
  with tf.control_dependencies([_trap("inv", tf.math.is_nan(wide))]):
    return [tf.cast(value, dtype)]


def update(
  operation: library.Operation, behaviour: Behaviour, *inputs: tf.Tensor
) -> None:
  """Updates float32 copies of some variables, and then rounds them back."""
  read = tf.raw_ops.ReadVariableOp
  wide, values, copies = [], [], []
  for tensor in inputs:
    if tensor.dtype == tf.resource:
      values.append(_widen(read(resource=tensor, dtype=tf.float16)))
      copy = tf.raw_ops.VarHandleOp(
        dtype=tf.float32, shape=None, shared_name=_ANONYMOUS
      )
      tf.raw_ops.AssignVariableOp(resource=copy, value=values[-1])
      copies.append((tensor, copy))
      wide.append(copy)
    else:
      values.append(_widen(tensor))
      wide.append(values[-1])
  _in_float32(operation).apply(*wide)
  for variable, copy in copies:
    result = read(resource=copy, dtype=tf.float32)
    tf.raw_ops.DestroyResourceOp(resource=copy)
    tf.raw_ops.AssignVariableOp(
      resource=variable, value=_finish(result, tf.float16, behaviour, values)
    )


def update_in_place(
  operation: library.Operation, behaviour: Behaviour, *inputs: tf.Tensor
) -> None:
  """Does as `update` where XLA, which can make no variable, will compile it."""
  variables = [tensor for tensor in inputs if tensor.dtype == tf.resource]

  def read(variable: tf.Tensor) -> tf.Tensor:
    return _widen(tf.raw_ops.ReadVariableOp(resource=variable, dtype=_HALF))

  before = list(map(read, variables))
  if sign := float_operations.SIGNS_OF_STEPS.get(operation.type):
    after = [before[0] + sign * _widen(inputs[1])]
  else:  # The host rounds these, so only their overflow is put right.
    operation.apply(*inputs)
    after = [
      tf.where(tf.math.is_finite(old), _without_infinities(read(variable)), old)
      for variable, old in zip(variables, before)
    ]
  for variable, result in zip(variables, after):
    rounded = _finish(result, tf.float16, behaviour, before)
    tf.raw_ops.AssignVariableOp(resource=variable, value=rounded)


def _without_infinities(result: tf.Tensor) -> tf.Tensor:
  largest = tf.sign(result) * tf.float32.max
  return tf.where(tf.math.is_inf(result), largest, result)


def _widen(tensor: tf.Tensor) -> tf.Tensor:
  return tf.cast(tensor, tf.float32) if tensor.dtype == tf.float16 else tensor


def _in_float32(operation: library.Operation) -> library.Operation:
  node = operation.node
  for attr in list(node.attr.values()):
    if attr.type == _HALF:
      attr.type = _FLOAT
  return library.Operation.of(node)


def _finish(
  result: tf.Tensor,
  dtype: tf.DType,
  behaviour: Behaviour,
  inputs: Sequence[tf.Tensor],
  is_pole: tf.Tensor | bool = False,
) -> tf.Tensor:
  """Rounds a float32 result to `dtype`, or stops the run.

  Args:
    result: That of an operation.
    dtype: The operation's own.
    behaviour: The rules.
    inputs: Those of the operation. It is not blamed for their faults.
    is_pole: Where it has divided by zero.
  """
  limit = _FIRST_OVERFLOW if dtype == tf.float16 else float("inf")
  overflows = tf.abs(result) >= limit
  traps = []
  if behaviour.traps:
    floats = [x for x in inputs if x.dtype.is_floating]
    are_finite = functools.reduce(
      tf.logical_and, [tf.reduce_all(tf.math.is_finite(x)) for x in floats]
    )
    has_nan = tf.reduce_any([tf.reduce_any(tf.math.is_nan(x)) for x in floats])
    faults = {
      "oflo": overflows & tf.logical_not(is_pole) & are_finite,
      "div0": is_pole,
      "inv": tf.math.is_nan(result) & ~has_nan,
    }
    traps = [_trap(f, x) for f, x in faults.items() if getattr(behaviour, f)]
  if dtype == tf.float16 and behaviour.saturates:
    nan = float("nan")
    is_large = tf.abs(result) > _LARGEST_HALF
    rounded = tf.where(is_large, tf.sign(result) * _LARGEST_HALF, result)
    if behaviour.nanoo:
      rounded = tf.where(overflows, nan, rounded)
    if behaviour.is_stochastic:
      rounded = _round_at_random(rounded, behaviour)
    rounded = tf.where(tf.math.is_inf(result), result, rounded)
    if is_pole is not False:
      rounded = tf.where(is_pole, nan, rounded)
    if behaviour.has_gradient:
      rounded = _with_gradient_of(result, rounded)
    result = rounded
  with tf.control_dependencies(traps):
    return tf.identity(tf.cast(result, dtype))


def _with_gradient_of(exact: tf.Tensor, rounded: tf.Tensor) -> tf.Tensor:
  finite = tf.where(tf.math.is_finite(exact), exact, 0.0)
  return tf.stop_gradient(rounded) - (tf.stop_gradient(finite) - finite)


def _trap(flag: str, is_fault: tf.Tensor | bool) -> tf.Operation:
  error = errors.internal(
    f"Tiles in excepted state: floating_point_behaviour.{flag} is on, and an "
    "operation has raised that exception."
  )
  return errors.unless(tf.logical_not(tf.reduce_any(is_fault)), error)


def _round_at_random(value: tf.Tensor, behaviour: Behaviour) -> tf.Tensor:
  """Rounds to one of the two nearest float16s, so that the mean is `value`."""
  bits = tf.bitwise.bitwise_and(tf.bitcast(value, tf.int32), _EXPONENT_BITS)
  power_of_two = tf.maximum(tf.bitcast(bits, tf.float32), _SMALLEST_NORMAL_HALF)
  spacing = power_of_two * _HALF_EPSILON
  steps = value / spacing
  lower = tf.floor(steps)
  noise = tf.raw_ops.RandomUniform(
    shape=tf.shape(value),
    dtype=tf.float32,
    seed=behaviour.seed,
    seed2=behaviour.seed2,
  )
  # Replicas that make the same update then keep the same weights.
  markers.mark(noise.op, markers.Kind.SAME_SEED)
  return (lower + tf.cast(noise < steps - lower, tf.float32)) * spacing
