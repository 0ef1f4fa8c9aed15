"""Has replicas take turns at a step, where that is the same as lockstep.

It is so if the step tells no replica from another, and the update uses their
gradients only by summing them over all. One update of one copy of the weights,
from a running sum, then stands for every replica's.
"""

from __future__ import annotations

from typing import Callable

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.ipu_model.runtime import (
  library,
  lockstep,
  markers,
  randomness,
  replica_variables,
  system,
  tracing,
)

# A sum over replicas commutes with these, apart from rounding.
_COPYING_OPS = ("Cast", "Identity", "IdentityN")


class Turns:
  """Runs a step on each replica in turn.

  Attributes:
    variables: The replicas' copies of those that the step writes.
  """

  def __init__(self, step: tracing.ConcreteFunction, count: int) -> None:
    """Takes a function that returns a nest of gradients, and other outputs."""
    self._step, self._count = step, count
    self.variables = replica_variables.ReplicaVariables(step, count)

  def take(self, next_arguments: Callable[[], Nest]) -> tuple[Nest, Nest]:
    """Returns the gradients' sums, and outputs with a row for each replica."""
    gradients, outputs = self._step.structured_outputs

    def turn(replica: tf.Tensor, state: Nest) -> Nest:
      inputs = tf.nest.flatten(next_arguments()) + self.variables.of(replica)
      call = tracing.call_with(self._step, inputs)
      own_gradients, own = tracing.pack_results(self._step, call.outputs)
      totals, rows = state
      return (
        tf.nest.map_structure(tf.add, totals, own_gradients),
        [x.write(replica, y) for x, y in zip(rows, tf.nest.flatten(own))],
      )

    zeros = tf.nest.map_structure(
      lambda x: tf.zeros(x.shape, x.dtype), gradients
    )
    empty = [
      tf.TensorArray(y.dtype, self._count, element_shape=y.shape)
      for y in tf.nest.flatten(outputs)
    ]
    totals, rows = tracing.repeat(self._count, turn, (zeros, empty))
    return totals, tf.nest.pack_sequence_as(outputs, [x.stack() for x in rows])


def if_possible(
  step: tracing.ConcreteFunction, update: tracing.ConcreteFunction, count: int
) -> Turns | None:
  """Returns turns for several replicas, unless they must run in lockstep.

  Args:
    step: Returns one replica's gradients, and other outputs.
    update: Takes the gradients. Unless it is replicated, each sum that it marks
      is an identity, so it can be given the sums themselves.
    count: How many replicas there are.
  """
  if count == 1 or system.state.has_identical_replicas:
    return None
  if any(map(lockstep.tells_replicas_apart, library.nodes_of(step))):
    return None
  if not _only_sums_its_arguments(update):
    return None
  turns = Turns(step, count)
  return (
    None if any(map(turns.variables.differ, update.captured_inputs)) else turns
  )


def _only_sums_its_arguments(update: tracing.ConcreteFunction) -> bool:
  arguments = update.inputs[: len(update.inputs) - len(update.captured_inputs)]
  own = {tensor.name for tensor in arguments}  # These differ between replicas.
  sums = 0
  for op in update.graph.get_operations():
    places = [i for i, tensor in enumerate(op.inputs) if tensor.name in own]
    if not places:
      continue
    node = op.node_def
    if op.type in _COPYING_OPS:
      own.update(op.outputs[place].name for place in places)
    elif markers.kind_of(node) is markers.Kind.SUM and not markers.argument_of(
      node
    ):
      sums += 1
    else:
      return False
  nodes = library.nodes_of(update)
  marked = sum(map(lockstep.tells_replicas_apart, nodes))
  return marked == sums and not any(map(randomness.is_random, nodes))
