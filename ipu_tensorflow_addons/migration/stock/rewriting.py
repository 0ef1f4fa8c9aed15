"""Walks a model's graph, and replaces each call by Keras's own layers."""

from __future__ import annotations

import functools
import warnings
from typing import Any, Callable, Collection, Iterator

import keras
import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Layer, Model, Nest, Variable
from ipu_tensorflow_addons.compat import keras_internals, op_layer
from ipu_tensorflow_addons.compat.keras2 import changes, masked_layers
from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.migration.stock import (
  attention,
  copies,
  functions,
  graphs,
  keras2_rules,
  masks,
  normalization,
  recurrent,
  simple_layers,
)
from ipu_tensorflow_addons.migration.stock.calls import (
  NoStockEqual,
  Rewrite,
  Source,
)
from ipu_tensorflow_addons.migration.stock.masks import Tensor

_RULES: dict[type, Callable[..., Nest]] = {
  layers.AssumeEqualAcrossReplicas: simple_layers.marker,
  layers.Dense: simple_layers.dense,
  layers.Dropout: simple_layers.dropout,
  layers.EffectiveTransformer: attention.transformer,
  layers.Embedding: simple_layers.embedding,
  layers.GRU: recurrent.recurrent,
  layers.GroupNormalization: normalization.group_norm,
  layers.InstanceNormalization: normalization.group_norm,
  layers.LSTM: recurrent.recurrent,
  layers.LayerNormalization: normalization.layer_norm,
  layers.RecomputationCheckpoint: simple_layers.marker,
  layers.SerialDense: simple_layers.dense,
  op_layer.TensorFlowOp: functions.function_call,
  **keras2_rules.RULES,
}
_MAY_CHANGE_NOTHING = (
  keras.layers.Permute,
  keras.layers.Reshape,
  op_layer.TensorFlowOp,
)
WRAPPERS = (keras.layers.Bidirectional, keras.layers.TimeDistributed)


def to_stock(model: Layer, keep: Collection[str] = ()) -> Layer:
  """Returns a copy of a model or a layer that has only Keras's own layers.

  It loads where this package is not installed, and runs on any back end of
  Keras's. It is not compiled.

  Args:
    model: A functional or Sequential model, or a single layer that is built. A
      layer that takes several of Keras's to replace comes back as a model.
    keep: The names of layers, or of their classes, to leave as they are. The
      copy shares those layers with `model`.

  Raises:
    ValueError: Some layers have no stock equal. The message names each one.
  """
  return Rewriter(keep).rewrite(model)


def _leaves_the_mode_to_a_hard_sigmoid(unit: Layer) -> bool:
  """A recurrent layer infers by default, but not inside a Bidirectional."""
  if isinstance(unit, keras.layers.Bidirectional):
    parts = unit._flatten_layers()
  else:
    parts = [] if hasattr(unit, "states") else [unit]
  activations = (
    getattr(part, name, None)
    for part in parts
    for name in ("activation", "recurrent_activation")
  )
  # Our recurrent layers hold names.
  return any(
    x == "hard_sigmoid" or changes.is_hard_sigmoid(x) for x in activations
  )


class Rewriter:
  """Rewrites one model.

  Attributes:
    rewrites: What became of each of the old layers, by its id.
    kept: The ids of the layers that were left as they are.
  """

  def __init__(self, keep: Collection[str] = ()) -> None:
    self._keep = {keep} if isinstance(keep, str) else set(keep)
    self._models: dict[int, Model] = {}
    self._shared: set[int] = set()
    self._names: set[str] = set()
    self._refusals: dict[str, str] = {}
    self.rewrites: dict[int, Rewrite] = {}
    self.kept: set[int] = set()

  def rewrite(self, old: Layer) -> Layer:
    """Does as `to_stock`."""
    if not old.built:
      raise ValueError(f"{old.name} has no weights yet. Call it once first.")
    if isinstance(old, keras.Model) and not graphs.is_graph(old):
      raise NoStockEqual(
        f"{old.name} is a subclassed model, which has no graph to rewrite. In "
        "its code, replace each of our layers by what `to_stock` gives for it."
      )
    if unknown := sorted(self._keep - graphs.names_in(old)):
      raise ValueError(
        f"No layer to keep has the name or class {unknown[0]!r}."
      )
    self._shared = graphs.shared_between_models(old)
    with warnings.catch_warnings():
      warnings.filterwarnings("ignore", ".*destroy the mask")
      new = (
        self._model(old) if graphs.is_graph(old) else self._single_layer(old)
      )
    if self._refusals:
      reasons = " ".join(
        f"{name}: {why}" for name, why in self._refusals.items()
      )
      raise NoStockEqual(
        f"Some layers have no stock equal. {reasons} Name them in `keep` to "
        "leave them as they are."
      )
    for weight, source in self.weights():
      weight.assign(source.arrange(np.asarray(source.weight)))
    for rewrite in self.rewrites.values():
      copies.copy_state(rewrite)
    if any(changes.marks_in(old)):
      shared = set(map(id, changes.units(old)))
      for unit in (x for x in changes.units(new) if id(x) not in shared):
        changes.settle(unit)
    return new

  def weights(self) -> Iterator[tuple[Variable, Source]]:
    """Yields each new weight that has old values, and where they come from."""
    for rewrite in self.rewrites.values():
      for part, sources in rewrite.sources.items():
        yield from zip(rewrite.made[part].weights, sources)

  def _name_for(self, name: str) -> str:
    while name in self._names:
      name += "_"
    self._names.add(name)
    return name

  def _rewrite_of(self, layer: Layer) -> Rewrite:
    return self.rewrites.setdefault(id(layer), Rewrite(layer, self._name_for))

  # Models.

  def _model(self, old: Model) -> Model:
    """Returns a model's copy. A Sequential one stays so, if it can."""
    if id(old) not in self._models:
      inputs = tf.nest.map_structure(
        graphs.input_like, keras_internals.graph_inputs(old)
      )
      self._names.update(x.name for x in tf.nest.flatten(inputs))
      outputs = self._run_graph(old, self._inferring(old, inputs))
      chain = (
        graphs.chain_between(inputs, outputs)
        if isinstance(old, keras.Sequential)
        else None
      )
      if chain is None:
        # A model's output must come from a layer, and a marker leaves none.
        outputs = tf.nest.map_structure(graphs.not_an_input, outputs)
        new = graphs.new_model(inputs, outputs, old.name)
      else:
        new = keras.Sequential(
          [graphs.input_like(inputs), *chain], name=old.name
        )
      self._models[id(old)] = new
    return self._models[id(old)]

  def _inferring(self, old: Model, inputs: Nest) -> Nest:
    """Returns a model's inputs, through any layers that it needs to infer.

    Before Keras 3.16, a call that does not say whether it is training takes the
    first default that it meets. That of Keras 2's `hard_sigmoid` is True, so a
    `Dropout` that drops nothing goes first.
    """
    if not any(map(_leaves_the_mode_to_a_hard_sigmoid, changes.units(old))):
      return inputs
    return tf.nest.map_structure(
      lambda x: keras.layers.Dropout(
        0, dtype=x.dtype, name=self._name_for(f"{x.name}_mode")
      )(x),
      inputs,
    )

  def _run_graph(self, old: Model, inputs: Nest, **arguments: Any) -> Nest:
    """Makes each of a model's calls again, on new symbolic tensors."""
    graph = old._functional if isinstance(old, keras.Sequential) else old
    return graph._run_through_graph(
      inputs,
      operation_fn=lambda operation: functools.partial(
        self._call, operation, arguments
      ),
    )

  def _call(
    self, old: Any, inherited: dict[str, Any], /, *args: Any, **kwargs: Any
  ) -> Nest:
    """Returns the outputs of one call of a layer, a model or an operation."""
    if not isinstance(old, keras.Layer):
      config = {k: v for k, v in old.get_config().items() if k != "name"}
      return type(old).from_config(config)(*args, **kwargs)
    if old._call_has_training_arg:
      kwargs = {**kwargs, **inherited}
    kwargs = {
      key: x
      for key, x in kwargs.items()
      if any(y is not None for y in tf.nest.flatten(x))
    }
    if {old.name, type(old).__name__} & self._keep:
      self.kept.add(id(old))
      return old(*args, **kwargs)
    try:
      if graphs.is_graph(old):
        return self._call_model(old, *args, **kwargs)
      if type(old).__name__ == "CaptureUpstreamGradients":
        simple_layers.marker(self._rewrite_of(old), None)
        return self._call(old.layer, {}, *args, **kwargs)
      if rule := _RULES.get(type(old)):
        outputs = rule(self._rewrite_of(old), *args, **kwargs)
        for layer in self._rewrite_of(old).made.values():
          copies.require_stock(layer)
        return self._without_stale_mask(old, args, outputs)
      if isinstance(old, keras.layers.TimeDistributed):
        args = (
          normalization.steps_for(self._rewrite_of(old), *args, **kwargs),
        )
      if (
        isinstance(old, masked_layers.SEQUENCE_LAYERS) and old.supports_masking
      ):
        return self._call_sequence_layer(old, *args, **kwargs)
      layer = self._stock_layer(old, args[0] if args else None)
      return self._without_stale_mask(old, args, layer(*args, **kwargs))
    except NoStockEqual as reason:
      self._refusals[f"{old.name} ({type(old).__name__})"] = str(reason)
      return old(*args, **kwargs)

  def _call_model(
    self, old: Model, inputs: Nest, mask: Nest = None, **kwargs: Any
  ) -> Nest:
    """Calls a nested model, or else makes its calls in the outer one.

    Keras does not show a mask that enters or leaves a nested model until it
    runs, and some rules must know of it. Nor can it load a model that shares a
    layer with a nested one.
    """
    given = [mask, *map(masks.of, tf.nest.flatten(inputs))]
    has_masks = any(
      x is not None for x in tf.nest.flatten(given)
    ) or graphs.makes_masks(old)
    if not has_masks and self._shared.isdisjoint(
      map(id, old._flatten_layers(False))
    ):
      return self._model(old)(inputs, **kwargs)
    structure = keras_internals.graph_inputs(old)
    inputs = tf.nest.pack_sequence_as(structure, tf.nest.flatten(inputs))
    return self._run_graph(old, inputs, **kwargs)

  # Layers.

  def _without_stale_mask(
    self, old: Layer, inputs: Nest, outputs: Nest
  ) -> Nest:
    """Drops the mask that JAX would keep if a call left its input unchanged."""
    is_input = any(outputs is x for x in tf.nest.flatten(inputs))
    if is_input or not isinstance(old, _MAY_CHANGE_NOTHING):
      return outputs
    masked_shapes = [
      x.shape
      for x in tf.nest.flatten(inputs)
      if isinstance(x, Tensor) and masks.of(x) is not None
    ]
    if getattr(outputs, "shape", None) not in masked_shapes:
      return outputs
    return masks.remover(outputs, self._name_for(f"{old.name}_copy"))(outputs)

  def _call_sequence_layer(
    self,
    old: Layer,
    sequences: Tensor,
    mask: Tensor | None = None,
    **kwargs: Any,
  ) -> Nest:
    """Calls a copy of a stock layer, and hands on its mask for any release."""
    layer, mask = self._stock_layer(old, sequences), masks.of(sequences, mask)
    if mask is not None:
      kwargs["mask"] = mask
    outputs = layer(sequences, **kwargs)
    flat = tf.nest.flatten(outputs)
    if "initial_state" in kwargs or getattr(old, "stateful", False):
      for index in range(1 if getattr(old, "merge_mode", True) else 2):
        flat[index] = masks.zeroed_before_any_step(old, flat[index], mask)
    own_masks = masked_layers.sequence_masks(old, sequences, mask) or ()
    for index, own in enumerate(own_masks):
      flat[index] = masks.attached(self._rewrite_of(old), flat[index], own)
    return tf.nest.pack_sequence_as(outputs, flat)

  def _stock_layer(self, old: Layer, inputs: Nest) -> Layer:
    """Returns a copy of a stock layer, with any layers inside rewritten."""
    rewrite = self._rewrite_of(old)
    if "" in rewrite.made:
      return rewrite.made[""]
    if masked_layers.stock_class(old) in WRAPPERS and not copies.is_stock(old):
      return self._wrapper(rewrite, inputs)
    return copies.copy(rewrite)

  def _wrapper(self, rewrite: Rewrite, x: Tensor) -> Layer:
    old = rewrite.layer
    if isinstance(old, keras.layers.TimeDistributed):
      step = keras.Input(batch_shape=(None, *x.shape[2:]), dtype=x.dtype)
      inner = (
        self._model(old.layer)
        if graphs.is_graph(old.layer)
        else self._as_one_layer(old.layer, step)
      )
      return rewrite.stock(keras.layers.TimeDistributed, layer=inner)
    halves = (old.forward_layer, old.backward_layer)
    if any(getattr(half, "time_major", False) for half in halves):
      raise NoStockEqual("Keras's Bidirectional takes no time-major layer.")
    forward, backward = (
      self._as_one_layer(half, graphs.input_like(x)) for half in halves
    )
    forward.name = forward.name.replace("forward_", "", 1)
    # Keras makes its own copy of the forward layer.
    return rewrite.stock(
      keras.layers.Bidirectional,
      *old.weights,
      layer=forward,
      backward_layer=backward,
      merge_mode=old.merge_mode,
    )

  def _as_one_layer(self, old: Layer, inputs: Nest) -> Layer:
    """Returns the one layer that replaces another, or a model that does."""
    outputs = self._call(old, {}, inputs)
    made = {
      id(layer): layer
      for layer in map(graphs.layer_that_made, tf.nest.flatten(outputs))
    }
    if outputs is inputs:
      return keras.layers.Identity(name=old.name, dtype=old.dtype_policy.name)
    layer, *others = made.values()
    if (
      not others
      and isinstance(layer, keras.Layer)
      and layer._inbound_nodes[-1].input_tensors == tf.nest.flatten(inputs)
    ):
      return layer
    return graphs.new_model(inputs, outputs, old.name)

  def _single_layer(self, old: Layer) -> Layer:
    inputs = graphs.inputs_for(old)
    new = self._as_one_layer(old, inputs)
    first = tf.nest.flatten(inputs)[0]
    follows_masks = (
      type(old) in _RULES and old._call_has_mask_arg and first.ndim == 3
    )
    if (
      isinstance(new, keras.Model)
      and follows_masks
      and not isinstance(old, layers.GroupNormalization)
    ):
      outputs = self._call(old, {}, inputs, mask=masks.at_run_time(first))
      return graphs.new_model(inputs, outputs, old.name)
    return new
