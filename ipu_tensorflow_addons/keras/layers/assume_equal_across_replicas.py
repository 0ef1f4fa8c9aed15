"""The layer that marks values as equal on all replicas."""

from __future__ import annotations

from typing import Any

from ipu_tensorflow_addons._typing import Config, Nest
from ipu_tensorflow_addons.compat import layer, serialization
from ipu_tensorflow_addons.keras.layers import pipelines
from ipu_tensorflow_addons.ops import hints


@serialization.register
class AssumeEqualAcrossReplicas(pipelines.CheckedLayer, layer.Identity):
  """Promises an IPU's compiler that its inputs are equal on all replicas.

  They may then drive control flow, such as `tf.cond`, which all replicas must
  follow alike. The layer returns any nest of tensors unchanged.

  >>> bool(AssumeEqualAcrossReplicas()(tf.constant(True)))
  True

  Args:
    inplace: Whether an IPU marks the inputs themselves, and not copies.
    **kwargs: Keras's base arguments, such as `name`.
  """

  def __init__(self, inplace: bool = False, **kwargs: Any) -> None:
    super().__init__(**kwargs)
    self.inplace = inplace

  def call(self, inputs: Nest, **kwargs: Any) -> Nest:
    """Returns `inputs`."""
    return hints.assume_equal_across_replicas(inputs, self.inplace)

  def get_config(self) -> Config:
    return self._config("inplace")
