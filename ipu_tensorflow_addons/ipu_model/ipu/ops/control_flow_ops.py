"""`ipu.control_flow_ops`: orders the operations of a program."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest


def barrier(
  tensors: Nest,
  insert_barrier_for_gradients: bool = False,
  name: str | None = None,
) -> Nest:
  """Returns a nest unchanged, once every tensor of it has been computed."""
  flat = list(map(tf.convert_to_tensor, tf.nest.flatten(tensors)))
  return tf.nest.pack_sequence_as(tensors, tf.identity_n(flat, name))
