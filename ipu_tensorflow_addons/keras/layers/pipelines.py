"""Refuses a pipeline in which IPU Keras would lose a mask.

IPU Keras hands plain tensors from stage to stage, and says nothing of the masks
that they had. It offers no hook, so a layer that is being traced for an IPU
looks on the call stack for the model that IPU Keras is running.
"""

from __future__ import annotations

import concurrent.futures
import inspect
import weakref
from typing import Any, ContextManager
from unittest import mock

import tensorflow as tf
from tensorflow import keras
from tensorflow.python.autograph.core import ag_ctx
from tensorflow.python.autograph.impl import api
from tensorflow.python.eager import def_function

from ipu_tensorflow_addons.compat import layer, stages
from ipu_tensorflow_addons.ops import hints

# The methods that run a model through its pipeline, and what each is for.
_MODES = {
  "fit": "train",
  "evaluate": "test",
  "predict": "predict",
  "export_for_ipu_serving": "predict",
  "train_on_batch": "train",
  "test_on_batch": "test",
  "predict_on_batch": "predict",
}

# One check serves all the layers of a graph.
_checked_graphs: weakref.WeakSet[tf.Graph] = weakref.WeakSet()


class CheckedLayer(layer.Layer):
  """A layer that refuses to be part of a pipeline that loses a mask."""

  def __call__(self, *args: Any, **kwargs: Any) -> Any:
    _refuse_lost_masks()
    return super().__call__(*args, **kwargs)

  # AutoGraph tells by the module that it should leave this method alone.
  __call__.__module__ = keras.layers.Layer.__call__.__module__


def _refuse_lost_masks() -> None:
  """Raises ValueError if the pipeline being traced for an IPU loses a mask."""
  if not hints.tracing_for_ipu():
    return
  graph = tf.compat.v1.get_default_graph()
  if graph in _checked_graphs:
    return
  model, mode = _running_model()
  if model is not None:
    # A new thread is outside this trace's graph, device and Keras call.
    with _functions_inlined(), concurrent.futures.ThreadPoolExecutor(
      1
    ) as thread:
      thread.submit(_check, model, mode).result()
  _checked_graphs.add(graph)


def _functions_inlined() -> ContextManager[Any]:
  """Has each tf.function run its Python, since one being traced is locked."""

  def call(function: Any, *args: Any, **kwargs: Any) -> Any:
    python_function = function.python_function
    if function._autograph:
      python_function = api.tf_convert(
        python_function, ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED)
      )
    return python_function(*args, **kwargs)

  call.__module__ = def_function.Function.__module__  # So AutoGraph skips it.
  return mock.patch.object(def_function.Function, "__call__", call)


def _running_model() -> tuple[Any, str]:
  """Returns the model that IPU Keras is running, or None, and the mode."""
  model, frame = None, inspect.currentframe()
  while frame is not None:
    name, module = frame.f_code.co_name, str(frame.f_globals.get("__name__"))
    # Keras's own `*_on_batch` is pipelined only if it has called IPU Keras.
    is_entry = name in _MODES and (model or not name.endswith("_on_batch"))
    if is_entry or module.startswith("keras.ipu"):
      owner = frame.f_locals.get("self")
      if isinstance(owner, keras.Model) and hasattr(
        owner, "get_pipeline_stage_assignment"
      ):
        model = owner
        if is_entry:
          return model, _MODES[name]
    frame = frame.f_back
  return model, "train"


def _check(model: Any, mode: str) -> None:
  try:
    assignments = model.get_pipeline_stage_assignment()
  except RuntimeError:  # It is not built, so it has no stages yet.
    return
  calls = [
    stages.StagedCall(leaf.layer, leaf.pipeline_stage)
    for leaf in stages.leaves(assignments)
    if leaf.pipeline_stage is not None
  ]
  if calls:
    stages.refuse_lost_masks(model, calls, stages.declared_specs(model), mode)
