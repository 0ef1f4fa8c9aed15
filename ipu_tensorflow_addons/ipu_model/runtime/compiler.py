"""Rewrites a traced program for the configuration that is in force."""

from __future__ import annotations

import functools
import itertools
from typing import Sequence

import tensorflow as tf

from ipu_tensorflow_addons.compat import tf_internals, traces
from ipu_tensorflow_addons.compat.tf_internals import FunctionDef, NodeDef
from ipu_tensorflow_addons.ipu_model.runtime import (
  collectives,
  errors,
  floats,
  kernels,
  library,
  lockstep,
  markers,
  randomness,
  replica_variables,
  sharding,
  synthetic,
  system,
  tracing,
)
from ipu_tensorflow_addons.ipu_model.runtime.markers import Kind, Target


class Executable:
  """A program that is ready to be called from a graph.

  Attributes:
    target: What it was compiled for.
    is_random: Whether it depends on the IPU's seed.
    is_unchanged: Whether to call the traced function would do as well.
  """

  def __init__(
    self,
    program: tracing.ConcreteFunction,
    device: str,
    target: Target | None = None,
    in_lockstep: bool = True,
  ) -> None:
    """Compiles a program, or raises the error that Poplar's compiler would.

    Args:
      program: A function of no arguments, as one replica runs it.
      device: The TensorFlow device that it is for.
      target: By default, as many replicas as fit the device.
      in_lockstep: False if the program itself has the replicas take turns.
    """
    functions = library.Library(program)
    original = name = program.function_def.signature.name
    nodes = list(functions.nodes(name))
    self.target = target or _fit(nodes, device)
    _check(nodes, self.target)

    rounding = functools.partial(
      floats.round_as_an_ipu, floats.Behaviour.in_force()
    )
    name = functions.edited(
      name,
      [
        _drop_if_unused,
        synthetic.fill_infeeds,
        randomness.restart_samplers,
        floats.merge_casts,
        rounding,
      ],
    )
    # These apply also to the operations that those have added.
    seeding = functools.partial(randomness.seed, itertools.count())
    name = functions.edited(name, [kernels.supply, seeding])
    randomness.seed_generators(program)
    self.is_random = randomness.has_generators(program) or any(
      map(randomness.is_random, functions.nodes(name))
    )

    self._count = self.target.replicas if in_lockstep else 1
    self._variables = replica_variables.ReplicaVariables(
      program, self._count, functions
    )
    if self._count * system.instance()[1] > 1:
      rewriter = lockstep.Rewriter(functions, self._count, self.target.replicas)
      name = rewriter.rewrite(name)
    self._program, self._name = program, name
    self.is_unchanged = name == original
    self._functions = functions.new_functions
    _register(program, self._functions)

  def __call__(self) -> list[list[tf.Tensor]]:
    """Adds a call to the function being traced, and returns the flat results.

    There is a list of them for each replica that is in lockstep.
    """
    tracing.keep_alive(self)
    # TensorFlow knows the functions by name, but a file must hold them.
    is_saving = tf_internals.save_context.in_save_context
    traces.assume(is_saving, "whether it is being saved")
    if is_saving():
      _add_to_graph(self._program, self._functions)
    dtypes = [y.dtype for y in self._program.outputs]
    with self._variables.in_use():
      inputs = [x for r in range(self._count) for x in self._variables.of(r)]
      call = tracing.call_by_name(self._name, inputs, dtypes * self._count)
    each = len(dtypes)
    return [call.outputs[r * each : (r + 1) * each] for r in range(self._count)]


def _fit(nodes: Sequence[NodeDef], device: str) -> Target:
  """Returns as many replicas of a program as fit a device."""
  shards = [ipu for node in nodes for ipu in sharding.shards_of(node) or ()]
  size = system.ipus_per_replica(max([0, *shards]) + 1)
  ipus = system.ipus_in(device)
  if ipus % size:
    raise errors.internal(
      f"This program requires a multiple of {size} IPUs, but {device} has "
      f"{ipus}. The size of a replica needs to divide the number of IPUs, so "
      "set auto_select_ipus to such a multiple."
    )
  return Target(ipus // size, size)


def _check(nodes: Sequence[NodeDef], target: Target) -> None:
  synthetic.check()
  kinds = list(map(markers.kind_of, nodes))
  if kinds.count(Kind.PIPELINE) > 1:
    raise errors.failed_precondition(
      "Only a single pipeline is allowed in a program. Compile each by itself."
    )
  for node, kind in zip(nodes, kinds):
    if kind is Kind.CHECK:
      markers.check_of(node)(target)
    elif kind is Kind.SUM:
      collectives.group_size(node, target.replicas)


def _drop_if_unused(node: NodeDef, editor: library.Editor) -> None:
  if markers.kind_of(node) is Kind.UNUSED:
    # Others may still count on it to keep them in order.
    awaited = [name for name in node.input if name.startswith("^")]
    node.CopyFrom(NodeDef(name=node.name, op="NoOp", input=awaited))


def _register(
  program: tracing.ConcreteFunction, functions: Sequence[FunctionDef]
) -> None:
  """Makes the new forms of a program known to TensorFlow by name."""
  with tf.init_scope():
    if tf.executing_eagerly():
      for function in functions:
        tf_internals.eager_context.context().add_function_def(function)
    else:
      _add_to_graph(program, functions)


def _add_to_graph(
  program: tracing.ConcreteFunction, functions: Sequence[FunctionDef]
) -> None:
  program.add_to_graph(tf.compat.v1.get_default_graph())
  definition = tf.compat.v1.GraphDef()
  definition.library.function.extend(functions)
  tf.graph_util.import_graph_def(definition)
