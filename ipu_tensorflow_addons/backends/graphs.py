"""What the back ends need to know about the graph that is being built."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.compat import layer_calls, tf_internals


def enclosing() -> list[tf.Graph]:
  """Returns the graph that is being built, and then those that will call it."""
  graphs = []
  graph = tf.compat.v1.get_default_graph()
  while graph is not None:
    graphs.append(graph)
    graph = getattr(graph, "outer_graph", None)
  return graphs


def is_under_xla() -> bool:
  """Returns whether XLA will compile the graph that is being built."""
  return tf_internals.get_enclosing_xla_context() is not None


def is_vectorized() -> bool:
  """Returns whether `tf.vectorized_map` is tracing its function."""
  # The name scope in which it does so is the only sign of it.
  return any("loop_body" in graph.get_name_scope() for graph in enclosing())


def are_vectorized(gradients: Nest) -> bool:
  """Does as `is_vectorized` for a tape's gradients, which have other scopes."""
  sources = (x.op for x in layer_calls.symbolic_tensors(gradients))
  # This is the row's index. What has been vectorized no longer depends on it.
  return any(
    op.type == "PlaceholderWithDefault"
    and "loop_body" in op.name
    and op.outputs[0].shape.rank == 0
    for op in layer_calls.ancestors(sources)
  )


def is_in_a_dataset() -> bool:
  """Returns whether a dataset is tracing its function, as `map` does."""
  names = (getattr(graph, "name", "") for graph in enclosing())
  return any(name.startswith("Dataset_") for name in names)
