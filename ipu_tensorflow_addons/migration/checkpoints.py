"""Loads a TensorFlow checkpoint into a built model, with nothing left over."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NoReturn

import tensorflow as tf

from ipu_tensorflow_addons._typing import Model
from ipu_tensorflow_addons.compat.checkpoints import (
  checkpoint_graph,
  restoration,
)

_STATE_FILE = "checkpoint"  # In it, TensorFlow notes a directory's latest.
_OPTIMIZER_STEPS = {"iter", "_iterations", "_variables"}


def prefix_of(path: Path) -> str | None:
  """Returns the prefix of the checkpoint that a path names, if it names one.

  The path may also be one of its files, a directory of checkpoints, whose
  latest is meant, or a SavedModel.
  """
  if path.name == _STATE_FILE and path.is_file():
    is_prefix_too = path.with_suffix(".index").is_file()
    return str(path) if is_prefix_too else prefix_of(path.parent)
  candidates = [re.sub(r"\.(index|data-\d+-of-\d+)$", "", str(path))]
  if path.is_dir():
    state = tf.train.get_checkpoint_state(str(path))
    latest = Path(state.model_checkpoint_path if state else "").name
    # The directory may have moved since it noted its latest.
    candidates += [f"{path}/variables/variables", f"{path}/{latest}"]
    indices = list(path.glob("*.index"))
    if len(indices) == 1:
      candidates.append(str(indices[0])[: -len(".index")])
  elif path.is_file() and str(path) == candidates[0]:
    return None
  return next((x for x in candidates if Path(f"{x}.index").is_file()), None)


class Checkpoint:
  """A checkpoint whose weights have been loaded into a model.

  Args:
    model: Has all its weights.
    prefix: The checkpoint's path, without the suffixes of its files.
    orders: How Keras 2 ordered the layers of any models, if it was the file's
      config that built them.

  Raises:
    ValueError: A weight on either side has no match. The message names it.
  """

  def __init__(
    self,
    model: Model,
    prefix: str,
    orders: checkpoint_graph.LayerOrders | None = None,
  ) -> None:
    self._model = model
    self._restoration = status = restoration.Restoration(
      prefix, model, _refuse, orders
    )
    self._optimizer_node = _find_model(status.graph, model)
    status.restore_weights(model, needing_all=True)
    status.restore_states()

  @property
  def has_optimizer(self) -> bool:
    return self._optimizer_node is not None

  def resume_optimizer(self) -> None:
    """Gives the model's optimizer the stored state, if both are there.

    Raises:
      ValueError: Some of the state has no place in the optimizer.
    """
    optimizer = getattr(self._model, "optimizer", None)
    if optimizer is None or self._optimizer_node is None:
      return
    state = self._restoration.of_optimizer(self._optimizer_node)
    if not optimizer.built:
      state.build(optimizer, self._model)
    if unused := state.unused_slots(optimizer):
      raise ValueError(
        f"Nothing in {type(optimizer).__name__} takes the stored {unused[0]}. "
        "Compile with the optimizer that was saved, or compile after loading."
      )
    state.restore_existing(optimizer)


def _refuse(problem: str) -> NoReturn:
  raise ValueError(f"{problem} Build the model as it was when it was saved.")


def _find_model(
  graph: checkpoint_graph.CheckpointGraph, model: Model
) -> int | None:
  """Makes the model's node the graph's root. Returns its optimizer's node.

  `tf.train.Checkpoint(model=..., optimizer=...)` stores both under its own
  root.
  """
  children = graph.children(graph.root)
  optimizers = [
    node
    for node in children.values()
    if _OPTIMIZER_STEPS.intersection(graph.children(node))
    or "inner_optimizer" in graph.children(node)
  ]
  models = {
    node
    for node in children.values()
    if node not in optimizers and graph.weights(node)
  }
  matches_at_root = any(node in graph.values for node, _ in graph.match(model))
  is_graph_model = "layer_with_weights-0" in children
  if len(models) == 1 and not (matches_at_root or is_graph_model):
    graph.root = models.pop()
  own = graph.children(graph.root).get("optimizer")
  return optimizers[0] if own is None and len(optimizers) == 1 else own
