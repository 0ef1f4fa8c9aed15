"""Functions that steer how XLA fuses operations. They change no value."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.compat import tf_internals


def is_under_xla() -> bool:
  """Returns whether XLA will compile the graph that is being built."""
  return tf_internals.get_enclosing_xla_context() is not None


def optimization_barrier(tensors: Nest) -> Nest:
  """Keeps XLA from fusing what makes these tensors with what uses them.

  On a CPU, it cannot vectorize arithmetic that it has fused with padding or
  with indexing.
  """
  if tf_internals.optimization_barrier is None:
    return tensors
  originals = tf.nest.flatten(tensors)
  copies = tf_internals.optimization_barrier(*originals)
  for copy, original in zip(copies, originals):
    copy.set_shape(original.shape)
  return tf.nest.pack_sequence_as(tensors, copies)


def shortcut(
  condition: tf.Tensor, special: tf.Tensor, general: tf.Tensor
) -> tf.Tensor:
  """Returns `general`, which `special` must equal where `condition` holds.

  Under XLA the result is a choice between the two, which changes what it fuses
  and reads. Elsewhere that choice would cost a pass over the tensors.
  """
  return tf.where(condition, special, general) if is_under_xla() else general
