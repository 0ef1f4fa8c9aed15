"""Reads how the layers of a functional model are joined.

A config lists *entries*, one for each layer. An entry of a functional model has
a *node* for each call of its layer, whose inputs are *references* of the form
`[layer's name, index of its node, index of that node's output]`.
"""

from __future__ import annotations

import functools
from typing import Any, Iterator, Tuple

import tensorflow as tf

from ipu_tensorflow_addons._typing import Config, Nest

# A layer's name, and the index of one of its nodes.
NodeKey = Tuple[str, int]

_CONSTANT = "_CONSTANT_VALUE"


def unlisted(inputs: Nest) -> Nest:
  """Takes a lone tensor out of the list in which Keras 2 saves it."""
  is_lone = isinstance(inputs, list) and len(tf.nest.flatten(inputs)) == 1
  return tf.nest.flatten(inputs)[0] if is_lone else inputs


def is_reference(value: Any, entries: Config) -> bool:
  return (
    isinstance(value, (list, tuple))
    and len(value) in (3, 4)
    and isinstance(value[0], str)
    and value[0] in entries
    and isinstance(value[1], int)
  )


def is_constant(value: Any) -> bool:
  return isinstance(value, (list, tuple)) and list(value[:1]) == [_CONSTANT]


def _references(value: Any, entries: Config) -> Iterator[Any]:
  """Yields the references and constants in a nest, keywords included."""
  if is_reference(value, entries) or is_constant(value):
    yield value
    value = value[3:]
  if isinstance(value, dict):
    value = list(value.values())
  for item in value if isinstance(value, (list, tuple)) else ():
    yield from _references(item, entries)


def _keys(value: Any, entries: Config) -> list[NodeKey]:
  """Returns the nodes that a nest refers to."""
  return [(x[0], x[1]) for x in _references(value, entries) if x[0] in entries]


def keywords_of(node: Any, entries: Config) -> Config:
  """Returns a call's other arguments, which each of its inputs repeats."""
  first: Any = next(_references(node, entries), ())
  return first[3] if len(first) == 4 else {}


def nodes_by_key(config: Config, entries: Config) -> dict[NodeKey, Any]:
  """Returns the nodes, under the indices that references use.

  Those of a nested model may start from 1, after a node of its own.
  """
  first_index: dict[str, int] = {}
  saved_nodes = [entry["inbound_nodes"] for entry in entries.values()]
  for name, index in _keys([saved_nodes, config["output_layers"]], entries):
    first_index[name] = min(index, first_index.get(name, 1))
  return {
    (name, index): node
    for name, entry in entries.items()
    for index, node in enumerate(
      entry["inbound_nodes"] or [[]], first_index.get(name, 0)
    )
  }


def in_order(
  ends: Any, nodes: dict[NodeKey, Any], entries: Config
) -> Iterator[NodeKey]:
  """Yields the nodes that `ends` need, each after those that it needs."""
  needs = functools.partial(_keys, entries=entries)
  pending = [(key, False) for key in reversed(needs(ends))]
  is_done: dict[NodeKey, bool] = {}
  while pending:
    key, is_ready = pending.pop()
    if is_ready:
      is_done[key] = True
      yield key
    elif key not in nodes or is_done.get(key) is False:
      raise ValueError(
        f"The calls of the layer {key[0]!r} do not form a graph."
      )
    elif key not in is_done:
      is_done[key] = False
      pending.append((key, True))
      pending += [(other, False) for other in reversed(needs(nodes[key]))]
