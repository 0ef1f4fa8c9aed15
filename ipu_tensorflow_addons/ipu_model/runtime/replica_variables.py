"""Gives each replica its own copy of the variables that a program writes.

The first replica has the variable itself, so that is what the host sees. The
others' copies last from one run of the program to the next, until something
else writes the variable. Then each starts again from the new value.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from typing import Any, Iterator, MutableMapping

import tensorflow as tf

from ipu_tensorflow_addons.compat import patching
from ipu_tensorflow_addons.ipu_model.runtime import (
  library,
  system,
  tracing,
  variables,
)
from ipu_tensorflow_addons.ipu_model.runtime.variables import Role

# How far apart the counters of the replicas' random generators start.
_SEED_COUNTER_STRIDE = 2**20
_FLAGS = "_ipu_flags"


def written_by(
  function: tracing.ConcreteFunction, functions: library.Library | None = None
) -> dict[int, tf.Tensor]:
  """Returns the captured variables that a function may change, by place."""
  functions = functions or library.Library(function)
  written = functions.written_arguments(function.function_def.signature.name)
  captures = function.captured_inputs
  first = len(function.inputs) - len(captures)
  return {
    place: handle
    for place, handle in enumerate(captures)
    if first + place in written and variables.dtype_of(handle)
  }


def flags_of(handle: tf.Tensor) -> list[tf.Variable]:
  """Returns the flags to clear when the host writes a variable."""
  return list(getattr(handle, _FLAGS, {}).values())


class _Copies:
  """One variable, and the other replicas' copies of it.

  Attributes:
    handles: That of each replica.
    last_value: The variable's, when the program last ended.
    are_current: Whether the copies have been filled since the host last wrote.
      It may have written the value that the first replica already had.
  """

  def __init__(self, handle: tf.Tensor, count: int) -> None:
    self.dtype, self.role = (
      variables.dtype_of(handle),
      variables.role_of(handle),
    )
    self._others = [
      variables.hidden(self.dtype, role=self.role) for _ in range(count - 1)
    ]
    self.handles = [handle, *(other.handle for other in self._others)]
    self.last_value = variables.hidden(self.dtype)
    self.are_current = variables.hidden(tf.bool, [])
    flags: MutableMapping[int, tf.Variable] = tracing.kept_on(
      tracing.origin(handle), _FLAGS, weakref.WeakValueDictionary()
    )
    flags[id(self)] = self.are_current


class ReplicaVariables:
  """Holds what each replica's call of a function captures."""

  def __init__(
    self,
    function: tracing.ConcreteFunction,
    count: int,
    functions: library.Library | None = None,
  ) -> None:
    self._captures = function.captured_inputs
    written = written_by(function, functions) if count > 1 else {}
    self._copies = {
      place: _Copies(handle, count)
      for place, handle in written.items()
      if variables.role_of(handle) is not Role.HOST
    }

  def of(self, replica: int | tf.Tensor) -> list[tf.Tensor]:
    """Returns a replica's captures."""
    captures = list(self._captures)
    for place, copies in self._copies.items():
      if isinstance(replica, int):
        captures[place] = copies.handles[replica]
      else:
        captures[place] = tf.gather(tf.stack(copies.handles), replica)
    return captures

  def differ(self, handle: tf.Tensor) -> bool:
    """Returns whether the replicas have their own copies of a variable."""
    return any(handle is copies.handles[0] for copies in self._copies.values())

  @contextlib.contextmanager
  def in_use(self) -> Iterator[None]:
    """Surrounds the operations of one run, in the function being traced."""
    refreshers = {}
    for copies in self._copies.values():
      inputs = [copies.are_current.handle, copies.last_value.handle]
      inputs += copies.handles
      key = (copies.dtype, copies.role)
      if key not in refreshers:
        specs = [tf.TensorSpec([], tf.resource)] * len(inputs)
        refresh = functools.partial(_refresh, *key)
        refreshers[key] = tracing.trace_once(refresh, *specs)
      tracing.call_with(refreshers[key], inputs)
    yield
    for copies in self._copies.values():
      variables.write(
        copies.last_value.handle, variables.read(copies.handles[0])
      )


def _refresh(
  dtype: tf.DType,
  role: Role,
  flag: tf.Tensor,
  last_value: tf.Tensor,
  first: tf.Tensor,
  *others: tf.Tensor,
) -> None:
  """Fills the others' copies from the first, unless they are still current."""
  read = tf.raw_ops.ReadVariableOp
  now, before = (read(resource=x, dtype=dtype) for x in (first, last_value))
  are_nan = tf.not_equal(now, now) & tf.not_equal(before, before)
  is_same = tf.reduce_all(tf.equal(now, before) | are_nan)
  is_seed = role is Role.SEED and not system.state.has_identical_replicas

  def fill() -> None:
    for replica, other in enumerate(others, 1):
      # A seed is `[key, counter]`.
      offset = [0, replica * _SEED_COUNTER_STRIDE]
      variables.write(other, now + offset if is_seed else now)
    variables.write(flag, tf.constant(True))

  tracing.when(~(is_same & read(resource=flag, dtype=tf.bool)), fill)


@patching.wraps("tf_internals.gen_resource_variable_ops.assign_variable_op")
def send_assignments_to_every_replica(
  assign: patching.Function, resource: tf.Tensor, *args: Any, **kwargs: Any
) -> Any:
  """A value that the host gives to a variable replaces every replica's."""
  if hasattr(resource, _FLAGS) and tf.executing_eagerly():
    for flag in flags_of(resource):
      flag.assign(False)
  return assign(resource, *args, **kwargs)
