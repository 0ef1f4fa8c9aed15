"""What both back ends need to know about the graph that is being built."""

from __future__ import annotations

import tensorflow as tf


def enclosing() -> list[tf.Graph]:
  """Returns the graph that is being built, and then those that will call it."""
  graphs = []
  graph = tf.compat.v1.get_default_graph()
  while graph is not None:
    graphs.append(graph)
    graph = getattr(graph, "outer_graph", None)
  return graphs
