"""Refuses a pipeline in which an SDK's IPU Keras would lose a mask.

IPU Keras hands plain tensors from stage to stage, and says nothing of the masks
that they had. The check has two halves. A patch notes which model's `fit`, or
other such method, is running. Then the first of our layers to be traced for the
IPU checks that model, which IPU Keras has by then built.

The built-in IPU model needs neither half, since it checks every model itself.
"""

from __future__ import annotations

import concurrent.futures
import contextvars
import functools
import weakref
from typing import Any, Callable, NamedTuple

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Model, Nest
from ipu_tensorflow_addons.compat import layer, layer_calls, patching, stages
from ipu_tensorflow_addons.ops import hints

# The methods that run a model through its pipeline, and the mode of each.
_MODES = {
  "fit": "train",
  "evaluate": "test",
  "predict": "predict",
  "export_for_ipu_serving": "predict",
  "train_on_batch": "train",
  "test_on_batch": "test",
  "predict_on_batch": "predict",
}


class _Run(NamedTuple):
  """A call of one of the methods in `_MODES`."""

  model: Model
  mode: str


_current_run: contextvars.ContextVar[_Run | None] = contextvars.ContextVar(
  "current_run", default=None
)

# One check serves all the layers of a graph.
_checked_graphs: weakref.WeakSet[tf.Graph] = weakref.WeakSet()


class CheckedLayer(layer.Layer):
  """A layer that refuses to be part of a pipeline that loses a mask."""

  def __call__(self, *args: Any, **kwargs: Any) -> Nest:
    _check_current_run()
    return super().__call__(*args, **kwargs)

  # AutoGraph tells by the module that it should leave this method alone.
  __call__.__module__ = keras.layers.Layer.__call__.__module__


def _check_current_run() -> None:
  """Raises ValueError if the pipeline being traced for an IPU loses a mask."""
  run = _current_run.get()
  if run is None or not hints.tracing_for_ipu():
    return
  graph = tf.compat.v1.get_default_graph()
  if graph in _checked_graphs:
    return
  # The check traces the model again. A new thread is outside this trace's
  # graph, device and Keras call, and its own context has no current run.
  thread = concurrent.futures.ThreadPoolExecutor(1)
  with layer_calls.inline_tf_functions.applied(), thread:
    thread.submit(contextvars.Context().run, _refuse_lost_masks, run).result()
  _checked_graphs.add(graph)


def _refuse_lost_masks(run: _Run) -> None:
  try:
    assignments = run.model.get_pipeline_stage_assignment()
  except RuntimeError:  # It is not built, so it has no stages yet.
    return
  calls = [
    stages.StagedCall(leaf.layer, leaf.pipeline_stage)
    for leaf in stages.leaves(assignments)
    if leaf.pipeline_stage is not None
  ]
  if calls:
    specs = stages.declared_specs(run.model)
    stages.refuse_lost_masks(run.model, calls, specs, run.mode)


@patching.changes("keras.Model.__init_subclass__")
def note_running_ipu_models() -> None:
  """The check for lost masks must know which model an SDK's IPU Keras runs.

  A model that is made in an `IPUStrategy`'s scope gets a subclass with the
  methods of IPU Keras. Only those subclasses are changed.
  """
  patching.on_subclass(keras.Model, _note_runs_of)
  existing_classes = [keras.Model]
  while existing_classes:
    cls = existing_classes.pop()
    _note_runs_of(cls)
    existing_classes += cls.__subclasses__()


def _note_runs_of(cls: type) -> None:
  """Has the methods in `_MODES` set the current run, if a class has stages."""
  if not callable(getattr(cls, "get_pipeline_stage_assignment", None)):
    return
  for name, mode in _MODES.items():
    if callable(getattr(cls, name, None)):
      patching.wrap(cls, name, functools.partial(_as_current_run, mode))


def _as_current_run(
  mode: str,
  method: Callable[..., Any],
  model: Model,
  /,
  *args: Any,
  **kwargs: Any,
) -> Any:
  token = _current_run.set(_Run(model, mode))
  try:
    return method(model, *args, **kwargs)
  finally:
    _current_run.reset(token)


note_running_ipu_models.apply()
