"""The stand-in for the C++ operation of ipu_bert.py, for `run --ops`."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons import ipu_model


@ipu_model.custom_op("batch_gather")
def gather(
  inputs: list[tf.Tensor], attributes: str, outs: Any
) -> list[tf.Tensor]:
  states, positions = inputs
  return [tf.gather(states, positions, batch_dims=1)]
