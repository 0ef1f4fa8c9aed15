"""Adds the methods of IPU Keras to models, and replaces those it changes."""

from __future__ import annotations

import functools
from typing import Any, Callable

from tensorflow import keras

from ipu_tensorflow_addons._typing import Model, Nest
from ipu_tensorflow_addons.compat import models, patching
from ipu_tensorflow_addons.ipu_model.keras import (
  assignments,
  feeds,
  run_configs,
  serving,
  settings,
  summary,
  training,
)

Method = Callable[..., Any]

# In Keras 2's order. Keras 3 has swapped the third and the fourth.
_COMPILE_ARGUMENTS = (
  "optimizer",
  "loss",
  "metrics",
  "loss_weights",
  "weighted_metrics",
  "run_eagerly",
  "steps_per_execution",
)
# These tune the reading of generators, which an IPU does not take.
_IGNORED_ARGUMENTS = ("max_queue_size", "use_multiprocessing", "workers")

_OPTION_SETTERS = (
  "keras.Model.set_asynchronous_callbacks",
  "keras.Model.set_gradient_accumulation_options",
  "keras.Model.set_infeed_queue_options",
  "keras.Model.set_outfeed_queue_options",
  "keras.Model.set_pipelining_options",
  "keras.Model.set_replication_options",
)


@patching.changes(adding=_OPTION_SETTERS)
def add_option_setters() -> None:
  """IPU Keras has these methods, for a model made in a strategy's scope."""
  for target in _OPTION_SETTERS:
    name = target.rpartition(".")[2]
    _add_method(name, functools.partial(_setter, name))


@patching.changes(
  adding=(
    "keras.Model.get_pipeline_stage_assignment",
    "keras.Model.print_pipeline_stage_assignment_summary",
    "keras.Model.reset_pipeline_stage_assignment",
    "keras.Model.set_pipeline_stage_assignment",
  )
)
def add_stage_methods() -> None:
  """IPU Keras has these methods, to assign a model's layers to stages."""
  for function in (
    assignments.get_pipeline_stage_assignment,
    assignments.reset_pipeline_stage_assignment,
    assignments.set_pipeline_stage_assignment,
    summary.print_pipeline_stage_assignment_summary,
  ):
    _add_method(function.__name__, function.__get__)


@patching.changes(adding=("keras.Model.export_for_ipu_serving",))
def add_export_for_ipu_serving() -> None:
  """IPU Keras has this method, to save a model for TensorFlow Serving."""
  _add_method("export_for_ipu_serving", serving.export_for_ipu_serving.__get__)


def _setter(name: str, model: Model) -> Method:
  return getattr(settings.of(model), name)


def _add_method(name: str, bind: Callable[[Model], Method]) -> None:
  """Adds a method that only the models made in a strategy's scope have.

  Args:
    name: The method's name.
    bind: Returns the method, bound to a model.
  """

  def get_method(model: Model) -> Method:
    if settings.of(model) is None:
      raise AttributeError(
        f"{model.name} has no `{name}`. Make it inside an IPUStrategy's scope."
      )
    return bind(model)

  setattr(keras.Model, name, property(get_method))


@patching.wraps("keras.Model.compile")
def compile_for_ipu(
  stock_compile: Method, model: Model, /, *args: Any, **kwargs: Any
) -> None:
  """IPU Keras takes Keras 2's arguments, and compiles in the model's scope."""
  if len(args) > len(_COMPILE_ARGUMENTS):
    raise TypeError(
      f"compile takes {len(_COMPILE_ARGUMENTS)} arguments by position, but "
      f"was given {len(args)}. Name the later ones."
    )
  kwargs = dict(**dict(zip(_COMPILE_ARGUMENTS, args)), **kwargs)
  options = settings.of(model)
  if options is None:
    return stock_compile(model, **kwargs)
  options.programs.clear()
  options.trainable = [(x, x.trainable) for x in models.layers_of(model)]
  experimental_steps = kwargs.pop("experimental_steps_per_execution", None)
  steps = int(kwargs.get("steps_per_execution") or experimental_steps or 1)
  options.steps_per_execution = kwargs["steps_per_execution"] = steps
  with options.strategy.scope():
    return stock_compile(model, **kwargs)


@patching.wraps("keras.Model.fit")
def fit_on_ipu(fit: Method, model: Model, /, *args: Any, **kwargs: Any) -> Any:
  """IPU Keras trains with replicas, accumulation and pipelines."""
  return _run_loop(fit, training.fit, model, args, kwargs)


@patching.wraps("keras.Model.evaluate")
def evaluate_on_ipu(
  evaluate: Method, model: Model, /, *args: Any, **kwargs: Any
) -> Any:
  """IPU Keras deals batches to replicas, and combines their metrics."""
  return _run_loop(evaluate, training.evaluate, model, args, kwargs)


@patching.wraps("keras.Model.predict")
def predict_on_ipu(
  predict: Method, model: Model, /, *args: Any, **kwargs: Any
) -> Nest:
  """IPU Keras deals batches to replicas, and needs static shapes."""
  return _run_loop(predict, training.predict, model, args, kwargs)


def _run_loop(
  stock_loop: Method,
  ipu_loop: Method,
  model: Model,
  args: tuple[Any, ...],
  kwargs: dict[str, Any],
) -> Any:
  """Runs the IPU's loop if the model has IPU settings, and else Keras's."""
  kwargs = {
    name: value
    for name, value in kwargs.items()
    if name not in _IGNORED_ARGUMENTS
  }
  options = settings.of(model)
  if options is None:
    return stock_loop(model, *args, **kwargs)
  with options.strategy.scope():
    return ipu_loop(model, *args, **kwargs)


@patching.changes(
  "keras.Model.train_on_batch",
  "keras.Model.test_on_batch",
  "keras.Model.predict_on_batch",
)
def check_single_batches() -> None:
  """These stay Keras's own, so they must refuse what they would get wrong."""
  for mode in ("train", "test", "predict"):
    wrapper = functools.partial(_checked_batch, mode)
    patching.wrap(keras.Model, f"{mode}_on_batch", wrapper)


def _checked_batch(
  mode: str, method: Method, model: Model, x: Nest, *args: Any, **kwargs: Any
) -> Any:
  options = settings.of(model)
  if options:
    run_configs.check_single_batch(model, options, mode, feeds.specs_of(x))
  return method(model, x, *args, **kwargs)
