"""The marker of values that all replicas share."""

from __future__ import annotations

from typing import Any

from ipu_tensorflow_addons.compat import layer, serialization
from ipu_tensorflow_addons.keras.layers import pipelines
from ipu_tensorflow_addons.ops import hints


@serialization.register
class AssumeEqualAcrossReplicas(pipelines.CheckedLayer, layer.Identity):
  """Promises an IPU's compiler that its inputs are equal on all replicas.

  They may then drive control flow. It returns any nest of tensors unchanged.

  >>> bool(AssumeEqualAcrossReplicas()(tf.constant(True)))
  True

  Args:
    inplace: Whether an IPU marks the inputs themselves, and not copies.
    **kwargs: Keras's base arguments.
  """

  def __init__(self, inplace: bool = False, **kwargs: Any) -> None:
    super().__init__(**kwargs)
    self.inplace = inplace

  def call(self, inputs: Any, **kwargs: Any) -> Any:
    """Returns `inputs`."""
    return hints.assume_equal_across_replicas(inputs, self.inplace)

  def get_config(self) -> dict[str, Any]:
    return self._config("inplace")
