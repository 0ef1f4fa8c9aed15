"""The rules for the stock layers that treat masks as Keras 2 did."""

from __future__ import annotations

from typing import Any, Sequence

import keras
import tensorflow as tf

from ipu_tensorflow_addons._typing import Layer, Nest
from ipu_tensorflow_addons.compat import keras2_masks
from ipu_tensorflow_addons.migration.stock import copies, masks
from ipu_tensorflow_addons.migration.stock.calls import Rewrite
from ipu_tensorflow_addons.migration.stock.masks import Tensor


def _copy(rewrite: Rewrite) -> Layer:
  return rewrite.made.get("") or copies.copy(rewrite)


def _unmasked(values: Nest) -> Nest:
  """Returns a nest with a copy, which has no mask, of each tensor that has."""

  def unmasked(x: Any) -> Any:
    is_masked = isinstance(x, Tensor) and masks.of(x) is not None
    return keras.ops.copy(x) if is_masked else x

  return tf.nest.map_structure(unmasked, values)


def _merge(rewrite: Rewrite, inputs: Sequence[Tensor]) -> Tensor:
  mask = rewrite.layer.compute_mask(inputs, list(map(masks.of, inputs)))
  return masks.attached(rewrite, _copy(rewrite)(_unmasked(inputs)), mask)


def _maskless(rewrite: Rewrite, *args: Any, **kwargs: Any) -> Nest:
  return _copy(rewrite)(*_unmasked(args), **_unmasked(kwargs))


def _batch_norm(rewrite: Rewrite, inputs: Tensor, **kwargs: Any) -> Tensor:
  outputs = _maskless(rewrite, inputs, **kwargs)
  return masks.attached(rewrite, outputs, masks.of(inputs))


RULES = {
  subclass: rule
  for base, rule in (
    (keras2_masks.BatchNorm, _batch_norm),
    (keras2_masks.Maskless, _maskless),
    (keras2_masks.Merge, _merge),
  )
  for subclass in keras2_masks.SUBCLASSES.values()
  if issubclass(subclass, base)
}
