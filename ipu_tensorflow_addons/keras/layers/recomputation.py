"""The marker of values that a pipeline stores."""

from __future__ import annotations

from typing import Any

from ipu_tensorflow_addons.compat import layer, serialization
from ipu_tensorflow_addons.keras.layers import pipelines
from ipu_tensorflow_addons.ops import hints


@serialization.register
class RecomputationCheckpoint(pipelines.CheckedLayer, layer.Identity):
  """Has a pipeline stage store its inputs, and not recompute them.

  It returns any nest of tensors unchanged, and has an effect only on an IPU in
  the mode `RecomputeAndBackpropagateInterleaved`.

  >>> RecomputationCheckpoint()(tf.constant([1, 2])).numpy().tolist()
  [1, 2]
  """

  def call(self, inputs: Any, **kwargs: Any) -> Any:
    """Returns `inputs`."""
    return hints.recomputation_checkpoint(inputs, self.name)
