"""Tells an operation which loop on the device it is in."""

from __future__ import annotations

import dataclasses

import tensorflow as tf

from ipu_tensorflow_addons.backends import graphs
from ipu_tensorflow_addons.compat import tf_internals


@dataclasses.dataclass(frozen=True)
class Loop:
  """A loop whose body is being traced.

  Attributes:
    index: The iteration, from 0, if it is at hand.
    count: How many iterations it has, if that is known while tracing.
    is_counted: Whether Poplar's compiler may be able to count them.
  """

  index: tf.Tensor | None = None
  count: int | None = None
  is_counted: bool = True


def enter(loop: Loop) -> None:
  """Notes that the graph being traced is the body of a loop."""
  tf.compat.v1.get_default_graph()._ipu_loop = loop


def innermost() -> Loop | None:
  for graph in graphs.enclosing():
    if hasattr(graph, "_ipu_loop"):
      return graph._ipu_loop
    if isinstance(graph, tf_internals.WhileBodyFuncGraph):
      return Loop(graph.get_operations()[0].outputs[0])  # TensorFlow's counter.
  return None
