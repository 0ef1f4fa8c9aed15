"""Hints to Poplar's compiler, which change no value."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest


def recomputation_checkpoint(tensors: Nest, name: str | None) -> Nest:
  """Has a pipeline store the tensors, and not recompute them."""
  from tensorflow.python.ipu.ops import pipelining_ops

  return pipelining_ops.recomputation_checkpoint(tensors, name=name)


def assume_equal_across_replicas(tensors: Nest, inplace: bool) -> Nest:
  """Marks the tensors as equal in all replicas. Gradients pass through."""
  from tensorflow.python.ipu.ops import cross_replica_ops

  # Poplar's op has no gradient.
  @tf.grad_pass_through
  def assume_equal(tensor: tf.Tensor) -> tf.Tensor:
    return cross_replica_ops.assume_equal_across_replicas(tensor, inplace)

  return tf.nest.map_structure(assume_equal, tensors)


def outlined(
  function: Callable[..., Nest], **options: Any
) -> Callable[..., Nest]:
  """Returns a form of `function` whose calls share their code."""
  from tensorflow.python.ipu.ops import functional_ops

  return functional_ops.outlined_function(function, **options)
