"""The base class that programs know the layers by."""

from __future__ import annotations

from typing import Any

from ipu_tensorflow_addons.compat import layer
from ipu_tensorflow_addons.keras.layers import pipelines


class IPULayer(layer.Layer):
  """The base of the recurrent, normalization and embedding layers."""

  def __call__(self, *args: Any, **kwargs: Any) -> Any:
    pipelines.refuse_lost_masks()
    return super().__call__(*args, **kwargs)

  # AutoGraph tells by the module that it should leave this method alone.
  __call__.__module__ = layer.Layer.__call__.__module__
