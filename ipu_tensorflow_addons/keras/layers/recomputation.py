"""The layer that marks values for a pipeline to store."""

from __future__ import annotations

from typing import Any

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.compat import layer, serialization
from ipu_tensorflow_addons.keras.layers import pipelines
from ipu_tensorflow_addons.ops import hints


@serialization.register
class RecomputationCheckpoint(pipelines.CheckedLayer, layer.Identity):
  """Marks values that a pipeline stage should store, and not recompute.

  The layer returns any nest of tensors unchanged. It has an effect only on an
  IPU, in the recomputation mode `RecomputeAndBackpropagateInterleaved`.

  >>> RecomputationCheckpoint()(tf.constant([1, 2])).numpy().tolist()
  [1, 2]
  """

  def call(self, inputs: Nest, **kwargs: Any) -> Nest:
    """Returns `inputs`."""
    return hints.recomputation_checkpoint(inputs, self.name)
