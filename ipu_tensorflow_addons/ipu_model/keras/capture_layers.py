"""Models the layers of `keras.ipu.layers`, which capture gradients."""

from __future__ import annotations

import inspect
from typing import Any, Callable

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Config, Layer, Nest
from ipu_tensorflow_addons.ipu_model.runtime import capture


class _Wrapper(keras.layers.Layer):
  """Calls a layer, and is named by the tag under which it captures."""

  _SUFFIX = ""

  def __init__(
    self, layer: Layer, tag: str | None = None, **kwargs: Any
  ) -> None:
    if not isinstance(layer, keras.layers.Layer):
      raise ValueError(f"Expected an instance of Layer, but got {layer!r}.")
    self_tag = tag or f"{layer.name}_{self._SUFFIX}"
    policy = getattr(layer, "dtype_policy", layer.dtype)
    super().__init__(**{"dtype": policy, **kwargs, "name": self_tag})
    self.__dict__["_layer_config"] = layer.get_config()  # It is not tracked.
    self._layer = self._prepare(layer)
    self.supports_masking = layer.supports_masking

  @property
  def layer(self) -> Layer:
    return self._layer

  @property
  def tag(self) -> str:
    return self.name

  def _prepare(self, layer: Layer) -> Layer:
    return layer

  def compute_mask(self, inputs: Nest, mask: Nest = None) -> Nest:
    return self._layer.compute_mask(inputs, mask)

  def call(self, inputs: Nest, *args: Any, **kwargs: Any) -> Nest:
    if "mask" not in inspect.signature(self._layer.call).parameters:
      kwargs.pop("mask", None)  # Keras 2 offers it to any that takes keywords.
    return self._layer(inputs, *args, **kwargs)

  def get_config(self) -> Config:
    return {
      **super().get_config(),
      "tag": self.tag,
      "wrapped_layer_type": type(self._layer),
      "wrapped_layer_config": self._layer_config,
    }

  @classmethod
  def from_config(cls, config: Config) -> Layer:
    options = dict(config)
    kind, inner = (
      options.pop("wrapped_layer_type"),
      options.pop("wrapped_layer_config"),
    )
    return cls(kind.from_config(inner), **options)


class CaptureUpstreamGradients(_Wrapper):
  """Captures the gradient of a layer's output."""

  _SUFFIX = "cug"

  def call(self, inputs: Nest, *args: Any, **kwargs: Any) -> Nest:
    outputs = super().call(inputs, *args, **kwargs)
    return capture.capture(outputs, self.tag)


class _ActivationCapture(keras.layers.Activation):
  """An activation that captures the gradient of its input."""

  def __init__(self, activation: Any, tag: str, **kwargs: Any) -> None:
    super().__init__(activation, **kwargs)
    self._tag = tag

  def call(self, inputs: tf.Tensor) -> tf.Tensor:
    return self.activation(capture.capture(inputs, self._tag))


class CaptureActivationGradients(_Wrapper):
  """Captures the gradient of the input of each of a layer's activations.

  The layer is made again from its config, and so has new weights.
  """

  _SUFFIX = "cag"

  @staticmethod
  def layer_is_supported(layer: Layer) -> bool:
    return bool(_activations(layer.get_config()))

  def _prepare(self, layer: Layer) -> Layer:
    activations = _activations(self._layer_config)
    if not activations:
      raise ValueError(
        f"{layer.name} does not use an activation function. Wrap it in "
        "CaptureUpstreamGradients instead."
      )
    self.__dict__["_wrapped_activations"] = {
      key: _ActivationCapture(function, f"{self.tag}_{key}")
      for key, function in activations.items()
    }
    # As plain functions, they are not taken for layers of its own.
    calls = {key: x.call for key, x in self._wrapped_activations.items()}
    return type(layer).from_config({**self._layer_config, **calls})


def _activations(config: Config) -> dict[str, Callable[..., tf.Tensor]]:
  """Returns the activations in a layer's config, by their keys."""
  found = {}
  for key, value in config.items():
    if "activation" in key and value is not None:
      try:
        function = keras.activations.deserialize(value)
      except (TypeError, ValueError):
        continue
      if callable(function):
        found[key] = function
  return found
