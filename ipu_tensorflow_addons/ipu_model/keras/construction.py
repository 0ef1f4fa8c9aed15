"""Gives IPU settings to the models that are made in an IPUStrategy's scope."""

from __future__ import annotations

import contextvars
from typing import Any, Callable

from tensorflow import keras

from ipu_tensorflow_addons._typing import Model, Nest
from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.ipu_model.keras import (
  call_graph,
  pipelines,
  settings,
)

_is_building_sequential = contextvars.ContextVar(
  "is_building_sequential", default=False
)


@patching.wraps("keras.Model.__new__")
def attach_settings(
  new: Callable[..., Model], cls: type, /, *args: Any, **kwargs: Any
) -> Model:
  """A model runs on the IPU if it was made in an `IPUStrategy`'s scope."""
  model = new(cls, *args, **kwargs)
  if settings.would_attach():
    settings.attach(model)
  return model


@patching.wraps("keras.src.engine.functional:Functional.__init__")
def refuse_partly_staged_graph(
  init: Callable[..., None], model: Model, /, *args: Any, **kwargs: Any
) -> None:
  """IPU Keras refuses a functional model that is only partly staged."""
  init(model, *args, **kwargs)
  # Keras 2 calls this twice, and the first call makes no graph.
  has_graph = hasattr(model, "_nodes_by_depth")
  is_sequential = (
    isinstance(model, keras.Sequential) or _is_building_sequential.get()
  )
  if settings.of(model) and has_graph and not is_sequential:
    pipelines.check_all_staged(call_graph.calls_of(model))


@patching.wraps("keras.Sequential.build", when=KERAS_3)
def exempt_graph_of_sequential(
  build: Callable[..., None], model: Model, input_shape: Nest = None
) -> None:
  """A Sequential ignores stage scopes, but holds a functional model."""
  token = _is_building_sequential.set(True)
  try:
    build(model, input_shape)
  finally:
    _is_building_sequential.reset(token)


@patching.wraps("keras.layers.RNN.__init__", when=not KERAS_3)
def allow_stateful_layers(
  init: Callable[..., None], layer: Any, /, *args: Any, **kwargs: Any
) -> None:
  """Keras 2 refuses them in any strategy, but an IPU's replicas have state."""
  is_allowed = bool(kwargs.get("stateful")) and settings.would_attach()
  init(
    layer, *args, **({**kwargs, "stateful": False} if is_allowed else kwargs)
  )
  if is_allowed:
    layer.stateful = True
