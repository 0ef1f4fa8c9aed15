"""`ipu.grad_util_ops`: captures the gradients of any tensors."""

from __future__ import annotations

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.ipu_model.runtime import capture


def capture_upstream_gradients(args: Nest, tag: str = "") -> Nest:
  """Returns `args`. The newest open collector gets their gradients."""
  return capture.capture(args, tag)
