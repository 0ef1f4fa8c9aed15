"""`ipu.ipu_compiler`: runs a function on the IPU, in graph mode."""

from __future__ import annotations

from typing import Callable, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest, TensorLike
from ipu_tensorflow_addons.ipu_model import unmodelled
from ipu_tensorflow_addons.ipu_model.runtime import placement, replicas

__getattr__ = unmodelled.stand_ins("tensorflow.python.ipu.ipu_compiler")


def compile(
  computation: Callable[..., Nest], inputs: Sequence[TensorLike] | None = None
) -> Nest:
  """Adds `computation(*inputs)` to the graph, on each replica of the IPU.

  Returns:
    The first replica's results, in a list unless they are nested. If it has no
    results, an operation that runs it.
  """
  device = placement.current_ipu()
  if device is None:
    raise Exception(
      "The computation is not placed on an IPU device. Compile it inside "
      'ipu.scopes.ipu_scope("/device:IPU:0").'
    )
  arguments = tf.nest.map_structure(tf.convert_to_tensor, list(inputs or ()))
  for argument in tf.nest.flatten(arguments):
    replicas.refuse_float64(argument, "input")

  def program() -> tuple[Nest, tf.Tensor]:
    # The constant gives a computation with no results something to fetch.
    return _tensors_of(computation(*arguments)), tf.constant(0)

  results, done = replicas.trace_once(lambda: replicas.run(program, device))()
  return results if tf.nest.flatten(results) else tf.group(done)


def _tensors_of(results: Nest) -> Nest:
  """Returns flat results as a list without operations, and others unchanged."""
  if not tf.nest.is_nested(results):
    results = [results]
  is_sequence = isinstance(results, (list, tuple))
  if not is_sequence or any(map(tf.nest.is_nested, results)):
    return results
  return [
    y for y in results if y is not None and not isinstance(y, tf.Operation)
  ]
