"""Builds a model's graph of layers from its config."""

from __future__ import annotations

import json
import warnings
from typing import Any

import keras
import tensorflow as tf

from ipu_tensorflow_addons._typing import Config, Layer, Model, Nest
from ipu_tensorflow_addons.compat import op_layer, pure_functions, serialization
from ipu_tensorflow_addons.compat.keras2 import (
  adaptation,
  changes,
  dropped_masks,
  mask_paths,
)
from ipu_tensorflow_addons.compat.saving import graphcore_configs
from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.migration import model_files, safe_configs
from ipu_tensorflow_addons.migration.keras2 import layer_configs, values, wiring
from ipu_tensorflow_addons.migration.stock import masks

_OP_LAYERS = ("SlicingOpLambda", "TFOpLambda")
_TRAINING_LAYERS = ("AddLoss", "AddMetric")
_SUBLAYER_KEYS = ("backward_layer", "cell", "cells", "layer")
_BASE_KEYS = ("name", "dtype", "trainable")
_MASK_SOURCES = ('"mask_zero": true', '"Masking"', 'mask": [')


class Builder:
  """Builds the model of one file. Its weights are not yet the stored ones.

  Attributes:
    orders: By a model's id, its layers in the order in which they were saved.
    configs: By a layer's or a model's id, its config in the file.
    graphcores: By their ids, the layers that were of Graphcore's classes.
    recovered: By the id of such a config, the base arguments that it lacks, as
      far as the caller has learnt them since the last `build`.
    lacks_losses: Whether the file has a term from `add_loss`, which is lost.
  """

  def __init__(
    self, saved: model_files.ModelConfig, custom_objects: values.CustomObjects
  ) -> None:
    self._saved, self._custom_objects = saved, custom_objects
    safe_configs.count_calls(safe_configs.screened(saved.content, True))
    text = json.dumps(saved.content)
    self._has_masks = any(source in text for source in _MASK_SOURCES)
    self._is_ours = serialization.registered_name("") in text
    self._release = saved.keras_2_release or changes.SDK_RELEASE
    self._root = values.decoded(saved.content)
    self._shared: dict[int, Layer] = {}
    self.orders: dict[int, list[Layer]] = {}
    self.configs: dict[int, Config] = {}
    self.graphcores: dict[int, Layer] = {}
    self.recovered: dict[int, Config] = {}
    self.lacks_losses = '"class_name": "AddLoss"' in text

  def build(self) -> Model:
    """Returns a new model, and forgets any earlier one.

    Raises:
      NeedsCode: It has a part that only the user's code can make.
      MasksInDoubtError: A mask may reach an IPU layer in a class of the user's.
    """
    had_masks = self._has_masks
    for record in (
      self._shared,
      self.orders,
      self.configs,
      self.graphcores,
    ):
      record.clear()
    with warnings.catch_warnings():
      warnings.filterwarnings("ignore", ".*destroy the mask")
      model = self._layer(self._root)
    if self._has_masks and not had_masks:  # A class of the user's has shown it.
      return self.build()
    if not self._is_ours:
      in_code = [x for x in changes.units(model) if id(x) not in self.configs]
      dropped_masks.refuse_doubt(model, self._release, in_code)
      dropped_masks.watch(model, self._release, in_code)
    return model

  # Layers.

  def _layer(self, entry: Config, inputs: Nest = None) -> Layer:
    """Returns an entry's layer, which is first called on `inputs` if known."""
    key = entry.get("shared_object_id", id(entry))
    if key not in self._shared:
      layer = self._shared[key] = self._new_layer(entry, inputs)
      self.configs[id(layer)] = entry["config"]
      if not isinstance(layer, keras.Model) or not self.orders.get(id(layer)):
        self._as_in_keras_2(layer)
    return self._shared[key]

  def _as_in_keras_2(self, layer: Layer) -> None:
    """Has a new layer compute what it did, before it is first called."""
    if type(layer).__module__.startswith("keras."):  # Its config has it all.
      changes.set_default_gates(layer, False)
    self._has_masks |= mask_paths.may_make_masks(layer)
    inner = getattr(layer, "layer", None)
    if any(masks.of(x) is not None for x in getattr(inner, "outputs", ())):
      raise values.NeedsCode(f"The model in {layer.name} returns a mask.")
    adaptation.adapt(layer, self._release, self._has_masks)

  def _new_layer(self, entry: Config, inputs: Nest) -> Layer:
    name = str(entry["class_name"])
    cls = values.custom(name, self._custom_objects)
    if name == "Sequential":
      return self._sequential(entry["config"])
    if name in ("Functional", "Model") and "layers" in entry.get("config", ()):
      return self._functional(entry["config"])
    if "config" not in entry:
      raise values.NeedsCode(f"The class {name!r} saved no config.")
    config = dict(entry["config"])
    if config.get("name"):
      config["name"] = _legal(config["name"])
    if cls and not cls.__module__.startswith("ipu_tensorflow_addons."):
      with keras.utils.custom_object_scope(dict(self._custom_objects)):
        return cls.from_config(_for_users_class(config))
    for key in set(_SUBLAYER_KEYS).intersection(config):
      config[key] = self._sublayers(config[key])
    if values.is_object(config.get("activation")):
      config["activation"] = self._layer(config["activation"])
    arguments = layer_configs.shared_arguments(config, self._custom_objects)
    if name == "InputLayer":
      return _input_layer(arguments)
    if name == "Dense" and isinstance(inputs, list):  # They are 8-bit.
      return self._graphcores(layers.Dense, entry, arguments, None)
    ours = cls or graphcore_configs.class_of(name, config)
    if ours and not name.startswith("IpuAddons>"):
      return self._graphcores(ours, entry, arguments, inputs)
    if ours:
      return _our_layer(ours, arguments)
    if name in ("GRU", "LSTM") and config.get("time_major"):
      raise values.NeedsCode(f"Keras 3's {name} has no time_major=True.")
    cls = layer_configs.stock_class(name)
    if name in ("AdditiveAttention", "Attention"):
      arguments.pop("causal", None)  # `_call` passes it.
    return cls(**layer_configs.stock_arguments(cls, arguments))

  def _sublayers(self, value: Any) -> Any:
    if isinstance(value, (list, tuple)):
      return [self._layer(entry) for entry in value]
    return value and self._layer(value)

  def _graphcores(
    self, cls: Any, entry: Config, arguments: Config, inputs: Nest
  ) -> Layer:
    """Makes our layer in place of Graphcore's, with what its config lacks."""
    known = self._saved.layers.get(entry.get("shared_object_id", -1), {})
    base = {key: known[key] for key in _BASE_KEYS if key in known}
    first = tf.nest.flatten(inputs)[0]
    if "float" in getattr(first, "dtype", "") and cls is not layers.Embedding:
      base.setdefault("dtype", first.dtype)
    base = layer_configs.shared_arguments(base, {})
    arguments = {
      **base,
      **self.recovered.get(id(entry["config"]), {}),
      **arguments,
    }
    if name := entry.get("name", known.get("name")):
      arguments["name"] = _legal(name)  # CTCPredictionsLayer saves another.
    arguments.setdefault("name", _new_name(cls.__name__.lower()))
    layer = _our_layer(cls, arguments)
    self.graphcores[id(layer)] = layer
    return layer

  def _loses_masks(self, layer: Layer) -> bool:
    """Returns whether to keep masks from a layer, which used to lose them."""
    is_maskless = mask_paths.is_maskless_for_graphcore(layer)
    return self._has_masks and is_maskless and id(layer) in self.graphcores

  # Models.

  def _sequential(self, config: Config) -> Model:
    entries = list(config["layers"])
    first = entries[0]["config"] if entries else {}
    shape = first.get("batch_input_shape") or config.get("build_input_shape")
    chain, saved = [], []
    if entries and entries[0]["class_name"] == "InputLayer":
      chain.append(self._layer(entries.pop(0)))
    elif shape:
      chain.append(keras.layers.InputLayer(batch_shape=shape))
    # A layer's inputs can tell its class and dtype, so each is called in turn.
    x = chain[0].output if chain else None
    for entry in entries:
      layer = self._layer(entry, x)
      saved.append(layer)
      if self._loses_masks(layer) and x is not None:
        chain.append(_mask_remover(x))
      chain.append(layer)
      x = None if x is None else chain[-1](x)
    model = keras.Sequential(chain, name=_legal(config.get("name")))
    self.orders[id(model)] = saved
    return model

  def _functional(self, config: Config) -> Model:
    entries = {entry["name"]: entry for entry in config["layers"]}
    nodes = wiring.nodes_by_key(config, entries)
    outputs: dict[wiring.NodeKey, list[keras.KerasTensor]] = {}
    made: dict[str, Layer] = {}

    def resolve(value: Any) -> Any:
      """Returns a node's arguments, with a tensor for each reference."""
      if wiring.is_reference(value, entries):
        return outputs[value[0], value[1]][value[2]]
      if wiring.is_constant(value):
        return value[2]
      if isinstance(value, dict):
        return {key: resolve(item) for key, item in value.items()}
      if isinstance(value, (list, tuple)):
        return type(value)(map(resolve, value))
      return value

    ends = [config["input_layers"], config["output_layers"]]
    for name, index in wiring.in_order(ends, nodes, entries):
      entry, node = entries[name], nodes[name, index]
      inputs, kwargs = resolve(node), resolve(wiring.keywords_of(node, entries))
      if entry["class_name"] in _OP_LAYERS:
        result = _call_function(entry, inputs, kwargs)
      elif entry["class_name"] == "InputLayer":
        result = self._layer(entry).output
      else:
        made[name] = self._layer(entry, wiring.unlisted(inputs))
        result = self._call(made[name], wiring.unlisted(inputs), kwargs)
      outputs[name, index] = tf.nest.flatten(result)
    if any(e["class_name"] in _TRAINING_LAYERS for e in entries.values()):
      warnings.warn(
        f"{config.get('name')} had losses or metrics from `add_loss` or "
        "`add_metric`, which Keras 3 cannot hold. Add them before training.",
        stacklevel=2,
      )
    inputs, results = (wiring.unlisted(resolve(end)) for end in ends)
    model = keras.Model(inputs, results, name=_legal(config.get("name")))
    self.orders[id(model)] = [made[name] for name in entries if name in made]
    return model

  def _call(self, layer: Layer, inputs: Nest, kwargs: Config) -> Nest:
    """Calls a layer on what Keras 2 called it on."""
    kwargs = {key: x for key, x in kwargs.items() if x is not None}
    is_recurrent = isinstance(
      layer, (keras.layers.RNN, keras.layers.Bidirectional)
    )
    if is_recurrent and isinstance(inputs, (list, tuple)):
      inputs, *kwargs["initial_state"] = inputs
    if self.configs[id(layer)].get("causal"):
      kwargs["use_causal_mask"] = True
    if self._loses_masks(layer):
      inputs, kwargs = tf.nest.map_structure(_unmasked, (inputs, kwargs))
    return layer(inputs, **kwargs)


def _our_layer(cls: Any, arguments: Config) -> Layer:
  arguments.pop("batch_input_shape", None)  # The model's input has it.
  return cls.from_config(arguments)


def _for_users_class(config: Config) -> Config:
  """Leaves out of a config what Keras 3's base class would refuse."""
  config.pop("batch_input_shape", None)
  if values.is_object(config.get("dtype")):
    config["dtype"] = config["dtype"]["config"]["name"]
  return config


def _input_layer(arguments: Config) -> Layer:
  if not arguments.get("batch_input_shape"):
    raise values.NeedsCode(f"The input {arguments.get('name')!r} has no shape.")
  kinds = {key: True for key in ("ragged", "sparse") if arguments.get(key)}
  return keras.layers.InputLayer(
    batch_shape=tuple(arguments["batch_input_shape"]),
    dtype=arguments.get("dtype"),
    name=arguments.get("name"),
    **kinds,
  )


def _new_name(kind: str) -> str:
  """Returns a name that, unlike Keras's default, the file does not use."""
  return f"unnamed_{kind}_{keras.backend.get_uid('unnamed')}"


def _legal(name: str | None) -> Any:
  """Returns a name without the slashes that Keras 3 forbids."""
  return name and name.replace("/", "_")


def _mask_remover(x: keras.KerasTensor) -> Layer:
  return masks.remover(x, _new_name("mask_remover"))


def _unmasked(x: Any) -> Any:
  is_float = isinstance(x, keras.KerasTensor) and "float" in x.dtype
  return _mask_remover(x)(x) if is_float else x


def _call_function(entry: Config, first: Nest, kwargs: Config) -> Nest:
  """Makes the call of one of Keras 2's op layers."""
  function = entry["config"]["function"]
  if not pure_functions.is_pure_function(function):
    raise safe_configs.Unsafe(f"the layer {entry['name']!r} calls {function!r}")
  kwargs = {key: x for key, x in kwargs.items() if key != "name"}
  if entry["class_name"] == "SlicingOpLambda":
    kwargs = {key: _with_slices(x) for key, x in kwargs.items()}
  if function.endswith("einsum"):
    raise values.NeedsCode("Keras 2 did not save the operands of an einsum.")
  return op_layer.call_as_layer(
    function, [first], kwargs, _legal(entry["name"])
  )


def _with_slices(value: Any) -> Any:
  if isinstance(value, (list, tuple)):
    return tuple(map(_with_slices, value))
  if not isinstance(value, dict):
    return value
  if any(isinstance(x, keras.KerasTensor) for x in value.values()):
    raise values.NeedsCode("A slice's bounds are tensors.")
  return slice(value["start"], value["stop"], value["step"])
