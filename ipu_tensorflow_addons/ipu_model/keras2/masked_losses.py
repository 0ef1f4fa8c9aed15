"""Has a masked loss be a mean over all places, as it is in Keras 2.6.

From Keras 2.10 it is a mean over the unmasked places. That gives another loss,
and larger gradients, wherever a batch has padding.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching

_IS_LATE_KERAS_2 = not KERAS_3 and hasattr(
  keras_internals.module("utils.losses_utils"), "apply_valid_mask"
)


@patching.wraps("keras.src.losses.loss:apply_mask", when=KERAS_3)
def count_masked_places(
  apply_mask: patching.Function,
  sample_weight: tf.Tensor | None,
  mask: tf.Tensor | None,
  dtype: Any,
  reduction: str,
) -> tf.Tensor | None:
  """Keras 2.6 divides a masked loss by all its places, masked or not."""
  return apply_mask(sample_weight, mask, dtype, "sum")


@patching.wraps(
  "keras.src.utils.losses_utils:apply_valid_mask", when=_IS_LATE_KERAS_2
)
def count_masked_places_in_keras_2(
  apply_mask: patching.Function,
  losses: tf.Tensor,
  sample_weight: tf.Tensor | None,
  mask: tf.Tensor | None,
  reduction: str,
) -> tf.Tensor | None:
  """Keras 2.10 stopped doing so too."""
  return apply_mask(losses, sample_weight, mask, "sum")
