"""Marks the operations of a program that the compiler must act on.

A marker is an attribute of an ordinary operation, which is right as it stands
for one replica. It lists a kind, and then any arguments, as JSON.
"""

from __future__ import annotations

import enum
import functools
import json
from typing import Any, Callable, NamedTuple

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.compat.tf_internals import NodeDef
from ipu_tensorflow_addons.ipu_model.runtime import system

ATTRIBUTE = "_ipu_model"


class Kind(enum.Enum):
  """What a marker stands for."""

  SUM = enum.auto()  # Over a group of replicas. It has the group's size.
  REPLICA_INDEX = enum.auto()
  REPLICA_COUNT = enum.auto()
  IN_TURN = enum.auto()  # The replicas run it one after another.
  SAME_SEED = enum.auto()  # It draws the same numbers on every replica.
  BARRIER = enum.auto()  # Casts on either side of it are not merged.
  UNUSED = enum.auto()  # It must not run.
  CHECK = enum.auto()  # It has an index into `_checks`.
  PIPELINE = enum.auto()


class Target(NamedTuple):
  """What a program is being compiled for."""

  replicas: int
  ipus_per_replica: int


# Raises an error if a program cannot run on its target.
Check = Callable[[Target], None]

_checks: list[Check] = []


def mark(op: tf.Operation, kind: Kind, *arguments: Any) -> None:
  text = json.dumps([kind.name, *arguments])
  op._set_attr(ATTRIBUTE, tf.compat.v1.AttrValue(s=text.encode()))


def kind_of(node: NodeDef) -> Kind | None:
  return Kind[_read(node)[0]] if ATTRIBUTE in node.attr else None


def argument_of(node: NodeDef) -> Any:
  return _read(node)[1]


def check_of(node: NodeDef) -> Check:
  return _checks[argument_of(node)]


def opaque(value: TensorLike, kind: Kind, *arguments: Any) -> tf.Tensor:
  """Returns a marked copy of a value, which tracing cannot see through."""
  tensor = tf.convert_to_tensor(value)
  if tf.executing_eagerly():
    return tensor
  copy = tf.raw_ops.PlaceholderWithDefault(input=tensor, shape=tensor.shape)
  mark(copy.op, kind, *arguments)
  is_placed = hasattr(copy.op, "_ipu_device") and not _will_be_compiled()
  if is_placed and system.ipus_in() > 1:
    raise NotImplementedError(
      "The IPU model cannot give replicas to only a part of a tf.function. "
      "Move the scope for the IPU around the call, or use IPUStrategy.run."
    )
  return copy


def barrier(value: tf.Tensor) -> tf.Tensor:
  """Returns a copy of a value, in its own dtype whatever casts surround it."""
  copy = tf.identity(value)
  if isinstance(copy, tf.Tensor) and not tf.executing_eagerly():
    mark(copy.op, Kind.BARRIER)
  return copy


def mark_checked(op: tf.Operation, check: Check) -> None:
  """Has an operation's program checked when it first runs."""
  if _will_be_compiled():
    _checks.append(check)
    mark(op, Kind.CHECK, len(_checks) - 1)
  else:
    check(Target(replicas=1, ipus_per_replica=system.ipus_in()))


def mark_refused(op: tf.Operation, error: tf.errors.OpError) -> None:
  """Has an operation's program raise `error` when it is run."""
  mark_checked(op, functools.partial(_refuse, error))


def checked(value: TensorLike, check: Check) -> tf.Tensor:
  """Returns a copy of a value, on which `mark_checked` has been called."""
  copy = tf.identity(value)
  mark_checked(None if tf.executing_eagerly() else copy.op, check)
  return copy


def refused(value: TensorLike, error: tf.errors.OpError) -> tf.Tensor:
  """Returns a copy of a value, on which `mark_refused` has been called."""
  return checked(value, functools.partial(_refuse, error))


def _refuse(error: tf.errors.OpError, target: Target) -> None:
  raise error


def _will_be_compiled() -> bool:
  if tf.executing_eagerly():
    return False
  is_for_session = not tf.compat.v1.executing_eagerly_outside_functions()
  return system.tracing.compiling or is_for_session


def _read(node: NodeDef) -> list[Any]:
  return json.loads(node.attr[ATTRIBUTE].s)
