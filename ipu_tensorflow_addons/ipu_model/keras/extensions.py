"""Gives Keras's models the methods of IPU Keras, and makes `keras.ipu`."""

from __future__ import annotations

import copy
import functools
from typing import Any, Callable

from tensorflow import keras

from ipu_tensorflow_addons.compat import KERAS_3, keras_internals
from ipu_tensorflow_addons.ipu_model import patching, unmodelled
from ipu_tensorflow_addons.ipu_model.ipu import ipu_strategy
from ipu_tensorflow_addons.ipu_model.keras import (
  assignments,
  feeds,
  layer_calls,
  plans,
  settings,
  training,
)
from ipu_tensorflow_addons.ipu_model.runtime import accumulation
from ipu_tensorflow_addons.keras.optimizers import ipu_optimizer_base

_Original = Callable[..., Any]

# Keras ignores extra keys in a layer's entry, so stock Keras loads these too.
_CONFIG_KEY = "ipu_options"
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
# They tune the reading of generators, which an IPU does not take.
_UNUSED = ("max_queue_size", "use_multiprocessing", "workers")


class GradientAccumulationOptimizer(ipu_optimizer_base.IpuOptimizerBase):
  """Has a Keras optimizer update once for each `num_mini_batches` gradients."""

  def __init__(
    self,
    opt: Any,
    num_mini_batches: int,
    offload_weight_update_variables: bool | None = None,
    replicated_optimizer_state_sharding: bool = False,
    dtype: Any = None,
    reduction_method: Any = accumulation.GradientAccumulationReductionMethod.SUM,
    name: str = "GradientAccumulationOptimizer",
  ) -> None:
    super().__init__(name)
    self._opt = opt
    self._accumulator = accumulation.Accumulator(
      num_mini_batches, reduction_method, dtype
    )

  def apply_gradients(
    self, grads_and_vars: Any, *args: Any, **kwargs: Any
  ) -> Any:
    return self._accumulator.apply(grads_and_vars, self._opt.apply_gradients)


def _method(name: str, find: Callable[[Any, settings.Settings], Any]) -> None:
  """Adds a method that only models made in an IPUStrategy's scope have."""

  def bound(model: Any) -> Any:
    options = settings.of(model)
    if options is None:
      raise AttributeError(
        f"{model.name} has no `{name}`. Make it inside an IPUStrategy's scope."
      )
    return find(model, options)

  setattr(keras.Model, name, property(bound))


def _add_methods() -> None:
  for name in vars(settings.Settings):
    if name.startswith("set_"):
      _method(name, lambda _, options, name=name: getattr(options, name))  # type: ignore[misc]
  for name, function in vars(assignments).items():
    if "_pipeline_stage_assignment" in name:
      _method(name, lambda model, _, f=function: functools.partial(f, model))  # type: ignore[misc]
  export = unmodelled.stand_in("export_for_ipu_serving", "export for serving")
  _method("export_for_ipu_serving", lambda *_: export)


def _replace_loop(name: str) -> None:
  @patching.around(keras.Model, name)
  def _(original: _Original, model: Any, *args: Any, **kwargs: Any) -> Any:
    options = settings.of(model)
    kwargs = {key: value for key, value in kwargs.items() if key not in _UNUSED}
    if options is None:
      return original(model, *args, **kwargs)
    with options.strategy.scope():
      return getattr(training, name)(model, *args, **kwargs)


def _check_single_batches(mode: str) -> None:
  @patching.around(keras.Model, f"{mode}_on_batch")
  def _(
    original: _Original, model: Any, x: Any, *args: Any, **kwargs: Any
  ) -> Any:
    options = settings.of(model)
    if options:
      plans.check_single_batch(model, options, mode, feeds.specs_of(x))
    return original(model, x, *args, **kwargs)


def _track_construction() -> None:
  @patching.around(keras.Model, "__new__")
  def _(original: _Original, cls: type, *args: Any, **kwargs: Any) -> Any:
    model, strategy = original(cls, *args, **kwargs), ipu_strategy.current()
    if strategy and strategy.enable_keras_extensions:
      model.__dict__.setdefault("_ipu_settings", settings.Settings(strategy))
    return model

  @patching.around(keras_internals.Functional, "__init__")
  def _(original: _Original, model: Any, *args: Any, **kwargs: Any) -> None:
    original(model, *args, **kwargs)
    is_whole = hasattr(
      model, "_nodes_by_depth"
    ) and not patching.called_by_library(3)
    if (
      settings.of(model)
      and is_whole
      and not isinstance(model, keras.Sequential)
    ):
      plans.check_all_staged(layer_calls.of(model))

  if not KERAS_3:  # It forgets the shape of a subclassed model.

    @patching.around(keras.Model, "build")
    def build(original: _Original, model: Any, input_shape: Any) -> None:
      original(model, input_shape)
      if settings.of(model):
        vars(model)["_build_input_shape"] = input_shape

  @patching.around(keras.Model, "compile")
  def _(original: _Original, model: Any, *args: Any, **kwargs: Any) -> None:
    if len(args) > len(_COMPILE_ARGUMENTS):
      raise TypeError(
        f"compile takes {len(_COMPILE_ARGUMENTS)} arguments by position, but "
        f"was given {len(args)}. Name the later ones."
      )
    kwargs = dict(**dict(zip(_COMPILE_ARGUMENTS, args)), **kwargs)
    options = settings.of(model)
    if options is None:
      return original(model, **kwargs)
    options.programs.clear()
    legacy = kwargs.pop("experimental_steps_per_execution", None)
    options.steps_per_execution = kwargs["steps_per_execution"] = int(
      kwargs.get("steps_per_execution") or legacy or 1
    )
    with options.strategy.scope():
      return original(model, **kwargs)


def _restore(model: Any, config: Any) -> Any:
  layers = config.get("layers") if isinstance(config, dict) else None
  saved, options = layers and layers[0].get(_CONFIG_KEY), settings.of(model)
  if saved and options:
    options.load_config(copy.deepcopy(saved))
  return model


def _keep_in_configs() -> None:
  def get_config(original: _Original, model: Any) -> dict[str, Any]:
    config, options = original(model), settings.of(model)
    if options and config.get("layers"):
      saved = options.to_config()
      if saved["stages"] is None:  # Scopes leave no other trace in a config.
        saved["stages"] = assignments.stages_of(layer_calls.of(model))
      config["layers"][0] = {
        **config["layers"][0],
        _CONFIG_KEY: copy.deepcopy(saved),
      }
    return config

  def from_config(
    original: _Original, cls: type, config: Any, *args: Any, **kwargs: Any
  ) -> Any:
    layers = (
      {"layers": list(config.get("layers", ()))}
      if isinstance(config, dict)
      else {}
    )
    return _restore(original(cls, config, *args, **kwargs), layers)

  for cls in (keras.Model, keras_internals.Functional, keras.Sequential):
    if "from_config" in vars(cls):
      patching.around(cls, "from_config")(from_config)
    if cls is not keras.Model:
      patching.around(cls, "get_config")(get_config)

  if not KERAS_3:
    json_utils = keras_internals.module("saving.saved_model.json_utils")
    load = keras_internals.module("saving.saved_model.load")

    @patching.around(load.KerasObjectLoader, "_reconstruct_model")
    def _(
      original: _Original, loader: Any, node: int, model: Any, layers: Any
    ) -> None:
      original(loader, node, model, layers)
      _restore(
        model, json_utils.decode(loader._metadata[node].metadata)["config"]
      )


def _keep_float16_statistics() -> None:
  """Unlike IPU Keras, Keras 2 widens a float16 batch norm's weights."""
  module = keras_internals.module("layers.normalization.batch_normalization")
  base = module.BatchNormalizationBase
  base._param_dtype = property(lambda layer: layer.dtype or "float32")

  @patching.around(base, "build")
  def _(original: _Original, layer: Any, input_shape: Any) -> None:
    if layer.dtype == "float16":  # The CPU's fused kernel takes only float32.
      layer.fused = False
    original(layer, input_shape)


def members() -> dict[str, Any]:
  """Returns what `keras.ipu` holds."""
  return {
    **{
      n: v
      for n, v in vars(assignments).items()
      if n.endswith("StageAssignment")
    },
    "PipelineStage": layer_calls.PipelineStage,
    "ReplicatedMetricReductionMethod": settings.ReplicatedMetricReductionMethod,
    "ALSOptimizer": unmodelled.stand_in(
      "ALSOptimizer", "automatic loss scaling"
    ),
  }


def install() -> None:
  layer_calls.install()
  _add_methods()
  _track_construction()
  _keep_in_configs()
  if not KERAS_3:
    _keep_float16_statistics()
  for name in ("fit", "evaluate", "predict"):
    _replace_loop(name)
  for mode in ("train", "test", "predict"):
    _check_single_batches(mode)
