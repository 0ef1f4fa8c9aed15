"""Restores Keras 3 models from TensorFlow checkpoints, as Keras 2 does.

A checkpoint is a graph of objects, which TensorFlow matches to a program's by
the names on its edges, and it skips in silence whatever does not match. Here
each weight must have a stored value. TensorFlow also cannot restore a weight
that Keras 3 has yet to build, or Keras 2's slots into a Keras 3 optimizer.
"""

from __future__ import annotations

import collections
import os
import warnings
from typing import Any, Callable, Iterator, Optional, Tuple

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import trackable_object_graph_pb2
from tensorflow.python.checkpoint import checkpoint as tf_checkpoint

from ipu_tensorflow_addons.compat.saving import optimizer_slots
from ipu_tensorflow_addons.ipu_model import patching
from ipu_tensorflow_addons.ipu_model.keras2 import layers as keras2_layers
from ipu_tensorflow_addons.ipu_model.keras2 import tracking

_Original = Callable[..., Any]
# A stored number, and the variable for it, or an object and its attribute.
_Target = Tuple[int, Any, Optional[str]]
_Layer = keras.layers.Layer
_Optimizer = keras.optimizers.Optimizer
_VARIABLES = (keras.Variable, tf.Variable)
_read_natively = tf.train.Checkpoint.read  # Before `install` extends it.

# The attribute in which Keras 3 lists each of Keras 2's slots.
_SLOT_LISTS = {
  "Adadelta": {
    "accum_grad": "_accumulated_grads",
    "accum_var": "_accumulated_delta_vars",
  },
  "Adagrad": {"accumulator": "_accumulators"},
  "Adam": {"m": "_momentums", "v": "_velocities", "vhat": "_velocity_hats"},
  "Adamax": {"m": "_m", "v": "_u"},
  "Ftrl": {"accumulator": "_accumulators", "linear": "_linears"},
  "Nadam": {"m": "_momentums", "v": "_velocities"},
  "RMSprop": {
    "mg": "_average_gradients",
    "momentum": "_momentums",
    "rms": "_velocities",
  },
  "SGD": {"momentum": "momentums"},
}
# Keras 3's names for an optimizer's other variables.
_RENAMED = {
  "current_loss_scale": "dynamic_scale",
  "good_steps": "step_counter",
  "iter": "_iterations",
  "learning_rate": "_learning_rate",
  "momentum_cache": "_u_product",
}


class _Stored:
  """A checkpoint's objects, which are numbered, and its variables' values."""

  def __init__(self, prefix: str) -> None:
    reader = tf.train.load_checkpoint(prefix)
    graph_key = "_CHECKPOINTABLE_OBJECT_GRAPH"
    if not reader.has_tensor(graph_key):
      raise ValueError(
        f"{prefix} is a TensorFlow 1 checkpoint, which Keras 3 cannot match to "
        "a model. Read it with tf.train.load_variable, and call `set_weights`."
      )
    self.nodes = trackable_object_graph_pb2.TrackableObjectGraph.FromString(
      reader.get_tensor(graph_key)
    ).nodes
    self.values = {
      number: np.asarray(reader.get_tensor(attribute.checkpoint_key))
      for number, node in enumerate(self.nodes)
      for attribute in node.attributes
      if attribute.name == "VARIABLE_VALUE"
    }

  def children(self, number: int | None) -> dict[str, int]:
    edges = () if number is None else self.nodes[number].children
    return {edge.local_name: edge.node_id for edge in edges}

  def parts(self, number: int) -> set[int]:
    """Returns all that a model reaches by name, without its optimizer's."""
    pending = [number]
    found: set[int] = set()
    others = ("keras_api", "optimizer", *tracking.REGISTERS)
    while pending:
      children = self.children(pending.pop())
      new = {n for name, n in children.items() if name not in others} - found
      found.update(new)
      pending += new
    return found

  def match(self, root: Any) -> Iterator[tuple[int, Any]]:
    """Yields each object that is stored, after its number, nearest first."""
    pending, seen = collections.deque([(0, root)]), {id(root): root}
    while pending:
      number, value = pending.popleft()
      yield number, value
      if not isinstance(value, (_Optimizer, *_VARIABLES)):
        live = tf.train.TrackableView.children(value)
        for name, child in self.children(number).items():
          is_new = name in live and id(live[name]) not in seen
          if is_new and name not in tracking.REGISTERS:
            seen[id(live[name])] = live[name]
            pending.append((child, live[name]))


def _key(variable: Any) -> int:
  """Returns what a Keras variable and the TensorFlow one in it share."""
  inner = vars(variable).get("_value")
  return id(variable if inner is None else inner)


class Restoration:
  """Restores objects from a checkpoint, now or as they are built.

  It also stands for the status that Keras 2's `load_weights` returns.
  """

  def __init__(
    self, prefix: str, root: Any, on_missing: Callable[[str], Any]
  ) -> None:
    self._prefix, self._root, self._on_missing = prefix, root, on_missing
    self._stored = _Stored(prefix)
    self._restored: dict[int, Any] = {}  # The weights so far, by their ids.
    self._weights: dict[int, Any] = {}  # The same, by their stored numbers.
    self._missing: list[str] = []

  def _numbers_of_variables(self) -> dict[int, list[int]]:
    """Returns where each variable is stored, by its `_key`, best first."""
    stored, numbers = self._stored, collections.defaultdict(list)
    matched = list(stored.match(self._root))
    for number, value in matched:
      if isinstance(value, _VARIABLES) and number in stored.values:
        numbers[_key(value)].append(number)
    # Stock Keras 3 stores a layer in a list only through the optimizer.
    for number, value in matched:
      optimizer = stored.children(number).get("optimizer")
      listed = stored.children(optimizer).get("_trainable_variables")
      in_order = list(stored.children(listed).values())
      weights = value.trainable_weights if isinstance(value, _Layer) else []
      if weights and len(weights) == len(in_order):
        named = stored.parts(number)
        for weight, place in zip(weights, in_order):
          if place not in named:
            numbers[_key(weight)].append(place)
    return numbers

  def restore_weights(self, layer: Any) -> bool:
    """Restores what a layer has so far. Returns whether nothing was missing."""
    numbers, found, missing = self._numbers_of_variables(), [], []
    for weight in layer.weights:
      if id(weight) in self._restored:
        continue
      places = numbers[_key(weight)]
      shape = self._stored.values[places[0]].shape if places else None
      if shape is None:
        missing.append(f"{weight.path} is not there")
      elif shape != tuple(weight.shape):
        missing.append(f"{weight.path} is {shape} there, not {weight.shape}")
      else:
        found.append((weight, places))
    if missing:
      self._missing += missing
      more = f", and {len(missing) - 3} more" if len(missing) > 3 else ""
      self._on_missing(
        f"The checkpoint {self._prefix} does not fit {layer.name}: "
        f"{'; '.join(missing[:3])}{more}."
      )
    for weight, places in found:
      keras2_layers.assign(weight, self._stored.values[places[0]])
      self._restored[id(weight)] = weight
      self._weights.update(dict.fromkeys(places, weight))
    for part in layer._flatten_layers():
      if part.built and hasattr(part, "finalize_state"):
        with tf.init_scope():
          part.finalize_state()  # Such a layer keeps a copy of its statistics.
    self._wait_for_builds(layer)
    return not missing

  def _wait_for_builds(self, layer: Any) -> None:
    if not layer.built:
      keras2_layers.after_build(layer, self.restore_weights)
    # A Sequential model numbers its layers only once all are built.
    if layer.built or not isinstance(layer, keras.Sequential):
      for part in layer._layers:
        self._wait_for_builds(part)

  def _slots(self, number: int) -> Iterator[tuple[int, str, int]]:
    """Yields the number of each slot, after its weight's and its own name."""
    for slot in self._stored.nodes[number].slot_variables:
      weight = slot.original_variable_node_id
      yield weight, slot.slot_name, slot.slot_variable_node_id
    children = self._stored.children(number)
    weights = self._stored.children(children.get("_trainable_variables"))
    for name, child in children.items():
      for index, slot in self._stored.children(child).items():
        if name not in tracking.REGISTERS and index in weights:
          yield weights[index], name, slot
    yield from optimizer_slots.unusual_slots_among(children)

  def _settings(self, number: int, optimizer: Any) -> Iterator[_Target]:
    """Yields an optimizer's step count, hyperparameters and loss scale."""
    children = self._stored.children(number)
    children.update(self._stored.children(children.get("loss_scale")))
    live = tf.train.TrackableView.children(optimizer)
    for name, child in children.items():
      variable = live.get(name, live.get(_RENAMED.get(name)))
      if isinstance(variable, _VARIABLES):
        yield child, variable, None
      elif isinstance(vars(optimizer).get(name), float):
        yield child, optimizer, name

  def _restore_existing(self, number: int, outer: Any, done: set[Any]) -> None:
    """Restores what an optimizer has so far, but nothing twice."""
    inner = getattr(outer, "inner_optimizer", outer)
    inner_number = self._stored.children(number).get("inner_optimizer", number)
    targets = [*self._settings(number, outer)]
    targets += self._settings(inner_number, inner)
    for weight, name, slot in self._slots(inner_number):
      targets.append(
        (slot, _slot(inner, self._weights.get(weight), name), None)
      )
    for child, owner, attribute in targets:
      value, key = self._stored.values.get(child), (child, id(owner))
      if value is None or owner is None or key in done:
        continue
      done.add(key)
      if attribute:
        setattr(owner, attribute, float(str(value)))  # So 0.9 stays 0.9.
      else:
        keras2_layers.assign(owner, value)

  def _restore_optimizer(self, number: int, optimizer: Any) -> None:
    done: set[Any] = set()  # A rate that the program sets meanwhile must stay.
    self._restore_existing(number, optimizer, done)
    if optimizer.built:
      return

    @patching.around(optimizer, "build")
    def _(original: _Original, variables: Any) -> None:
      with tf.init_scope():
        original(variables)
        self._restore_existing(number, optimizer, done)

  def restore_optimizer_of(self, number: int, model: Any) -> None:
    """Restores a model's optimizer, or the one that it next compiles with."""
    child = self._stored.children(number).get("optimizer")
    optimizer = getattr(model, "optimizer", None)
    if child is None:
      return
    if optimizer is None:
      vars(model)["_keras2_restoration"] = self, number
      return
    self._restore_optimizer(child, optimizer)
    # Saving before the next step would otherwise leave out the slots.
    is_built = all(layer.built for layer in model._flatten_layers())
    if is_built and not optimizer.built and any(self._slots_within(child)):
      with model.distribute_strategy.scope():
        optimizer.build(model.trainable_variables)

  def _slots_within(self, number: int) -> Iterator[tuple[int, str, int]]:
    return self._slots(
      self._stored.children(number).get("inner_optimizer", number)
    )

  def restore_all(self) -> None:
    matched = list(self._stored.match(self._root))
    layers = [value for _, value in matched if isinstance(value, _Layer)]
    inner = {id(part) for layer in layers for part in layer._layers}
    for layer in layers:
      if id(layer) not in inner:
        _cancel_deferred_reads(layer)
        self.restore_weights(layer)
    of_models = set()
    for number, value in matched:
      if isinstance(value, keras.Model):
        self.restore_optimizer_of(number, value)
        of_models.add(id(getattr(value, "optimizer", None)))
    for number, value in matched:
      if isinstance(value, _Optimizer) and id(value) not in of_models:
        self._restore_optimizer(number, value)

  def expect_partial(self) -> Restoration:
    return self

  def assert_existing_objects_matched(self) -> Restoration:
    if self._missing:
      raise AssertionError(f"In {self._prefix}, {'; '.join(self._missing)}.")
    return self

  def assert_nontrivial_match(self) -> Restoration:
    if not self._weights:
      raise AssertionError(f"No weight has been restored from {self._prefix}.")
    return self

  def assert_consumed(self) -> Restoration:
    used = {number for number, _ in self._stored.match(self._root)}
    unused = self._stored.parts(0).intersection(self._stored.values)
    unused -= used.union(self._weights)
    if unused:
      name = self._stored.nodes[min(unused)].attributes[0].checkpoint_key
      raise AssertionError(f"Nothing has taken {name} from {self._prefix}.")
    return self.assert_existing_objects_matched()


def _slot(optimizer: Any, weight: Any, name: str) -> Any:
  """Returns an optimizer's variable for a weight, or None if it has none."""
  places = {id(w): n for n, w in enumerate(optimizer._trainable_variables)}
  if id(weight) not in places:
    return None
  if hasattr(optimizer, "add_slot") and name in optimizer.get_slot_names():
    try:
      return optimizer.get_slot(weight.value, name)
    except KeyError:
      return None
  for cls in type(optimizer).__mro__:
    name = _SLOT_LISTS.get(cls.__name__, {}).get(name, name)
  slots = vars(optimizer).get(name)
  is_list = isinstance(slots, list) and len(slots) == len(places)
  return slots[places[id(weight)]] if is_list else None


def _cancel_deferred_reads(layer: Any) -> None:
  """Keeps TensorFlow from restoring later, which would break the build."""
  for part in layer._flatten_layers():
    part._maybe_initialize_trackable()
    part._deferred_dependencies.clear()


def _holds_keras_objects(root: Any) -> bool:
  parts = tf.train.TrackableView(root).descendants()
  return any(isinstance(part, (_Layer, _Optimizer)) for part in parts)


def _refuse(problem: str) -> None:
  raise ValueError(
    f"{problem} Load it into a model like the one that was saved, or pass "
    "skip_mismatch=True to load only the weights that fit."
  )


def load(model: Any, prefix: str, skip_mismatch: bool, options: Any) -> Any:
  """Restores every weight of a model, and its optimizer, or raises."""
  restoration = Restoration(
    prefix, model, warnings.warn if skip_mismatch else _refuse
  )
  if restoration.restore_weights(model):
    # TensorFlow restores what is not a weight, such as tables and seeds.
    _read_natively(tf.train.Checkpoint(model), prefix, options).expect_partial()
    _cancel_deferred_reads(model)
  restoration.restore_optimizer_of(0, model)
  return restoration


def save(model: Any, prefix: str, options: Any) -> None:
  """Writes a checkpoint, and notes it for `tf.train.latest_checkpoint`."""
  tf.train.Checkpoint(model).write(prefix, options)
  directory, name = os.path.split(prefix)
  if "://" not in directory:
    directory = os.path.abspath(directory)  # Or `name` would be rebased.
  tf.compat.v1.train.update_checkpoint_state(directory, name or "./")


def install() -> None:
  tracking.install()

  @patching.around(keras.Model, "compile")
  def _(original: _Original, model: Any, *args: Any, **kwargs: Any) -> None:
    original(model, *args, **kwargs)
    if "_keras2_restoration" in vars(model):
      restoration, number = vars(model).pop("_keras2_restoration")
      restoration.restore_optimizer_of(number, model)

  @patching.around(tf.train.Checkpoint, "read")
  def _(
    original: _Original, checkpoint: Any, save_path: Any, options: Any = None
  ) -> Any:
    status = original(checkpoint, save_path, options)
    root = checkpoint._saver._graph_view.root
    is_loaded = isinstance(status, tf_checkpoint.CheckpointLoadStatus)
    if is_loaded and tf.executing_eagerly() and _holds_keras_objects(root):
      Restoration(os.fspath(save_path), root, warnings.warn).restore_all()
    return status
