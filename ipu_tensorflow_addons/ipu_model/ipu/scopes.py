"""`ipu.scopes` and `ipu.ipu_compiler`: placing a graph on the IPU."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, ContextManager, Iterator, Sequence

import tensorflow as tf
from tensorflow.python.ops import control_flow_util

from ipu_tensorflow_addons.ipu_model.runtime import placement, replicas, system


@contextlib.contextmanager
def ipu_scope(device: str) -> Iterator[None]:
  current = tf.compat.v1.get_variable_scope()
  resources = tf.compat.v1.variable_scope(
    current, use_resource=True, auxiliary_name_scope=False
  )
  with tf.device(device), system.tracing_with(device=device), resources:
    yield


@contextlib.contextmanager
def ipu_shard(index: int) -> Iterator[None]:
  system.tracing.last_shard = max(system.tracing.last_shard, index)
  yield


def outside_compilation_scope(name: str = "outside") -> ContextManager[None]:
  if placement.is_on_host():
    raise ValueError(
      "Illegal nesting of outside_compilation_scope. Remove the inner one."
    )
  graph = tf.compat.v1.get_default_graph()
  if not (
    system.tracing.compiling
    or control_flow_util.GraphOrParentsInXlaContext(graph)
  ):
    raise ValueError(
      "outside_compilation_scope is only allowed in XLA context. Use it in a "
      "function that IPUStrategy.run or ipu_compiler.compile is given."
    )
  return placement.on_host(name)


def stochastic_rounding(override: bool) -> ContextManager[None]:
  return contextlib.nullcontext()


def partials_type(override_type: Any) -> ContextManager[None]:
  if tf.as_dtype(override_type) not in (tf.float16, tf.float32):
    raise ValueError(
      f"`override_type` must be float16 or float32, but is {override_type}."
    )
  return contextlib.nullcontext()


def compile(
  computation: Callable[..., Any], inputs: Sequence[Any] | None = None
) -> Any:
  """Returns the first replica's results, in a list unless they are nested."""
  device = placement.current_ipu()
  if device is None:
    raise Exception(
      "The computation is not placed on an IPU device. Compile it inside "
      'ipu.scopes.ipu_scope("/device:IPU:0").'
    )
  arguments = tf.nest.map_structure(tf.convert_to_tensor, list(inputs or ()))
  for argument in tf.nest.flatten(arguments):
    replicas.refuse_float64(argument, "input")

  def program() -> tuple[Any, tf.Tensor]:
    results = computation(*arguments)
    if not tf.nest.is_nested(results):
      results = [results]
    if isinstance(results, (list, tuple)) and not any(
      map(tf.nest.is_nested, results)
    ):
      results = [
        y for y in results if y is not None and not isinstance(y, tf.Operation)
      ]
    return results, tf.constant(0)

  results, done = replicas.trace_once(lambda: replicas.run(program, device))()
  return results if tf.nest.flatten(results) else tf.group(done)
