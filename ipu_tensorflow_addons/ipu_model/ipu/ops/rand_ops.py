"""`ipu.rand_ops`: random operations."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.backends.portable import dropout as portable_dropout
from ipu_tensorflow_addons.ipu_model.ipu.ops import _guards
from ipu_tensorflow_addons.ops import dropout as dropout_checks


def dropout(
  x: TensorLike,
  rate: float = 0.5,
  noise_shape: Sequence[int] | None = None,
  seed: TensorLike | None = None,
  name: str | None = None,
  **kwargs: Any,
) -> tf.Tensor:
  """Zeroes a share `rate` of `x`, and scales up the rest to make up for it.

  With the keyword `ref=False`, the result has no gradient.
  """
  x = _guards.check_input(x, "dropout", _guards.NUMBERS)
  mask_shape, seed_pair = dropout_checks.checked(x, rate, noise_shape, seed)
  result = portable_dropout.dropout(x, rate, mask_shape, seed_pair)
  if kwargs.get("ref", True):
    return result
  error = LookupError("No gradient defined for IpuDropoutNoRef. Use ref=True.")
  return _guards.without_gradient(result, error)
