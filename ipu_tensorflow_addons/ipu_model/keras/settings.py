"""Holds the options that IPU Keras lets a program set on a model."""

from __future__ import annotations

import dataclasses
import enum
from typing import Any, Mapping, Sequence, Union

from ipu_tensorflow_addons._typing import Config, Layer, Model, Nest
from ipu_tensorflow_addons.ipu_model.ipu import ipu_strategy
from ipu_tensorflow_addons.ipu_model.runtime.accumulation import (
  GradientAccumulationReductionMethod,
)
from ipu_tensorflow_addons.ipu_model.runtime.enums import parse_enum

_Reduction = Union[GradientAccumulationReductionMethod, str]

_ACCUMULATION_KEYWORDS = (
  "dtype",
  "offload_weight_update_variables",
  "replicated_optimizer_state_sharding",
)
_PIPELINING_KEYWORDS = (
  "accumulate_outfeed_dtype",
  "backward_propagation_stages_poplar_options",
  "forward_propagation_stages_poplar_options",
  "gradient_accumulation_dtype",
  "gradient_accumulation_for_captured_grads",
  "offload_activations",
  "offload_gradient_accumulation_buffers",
  "offload_weight_update_variables",
  "offload_weights",
  "pipeline_schedule",
  "recomputation_mode",
  "replicated_optimizer_state_sharding",
  "replicated_weight_sharding",
  "weight_update_poplar_options",
)
_INFEED_KEYWORDS = ("device_ordinal", "prefetch_depth", "optimise_latency")
_OUTFEED_KEYWORDS = ("buffer_depth", "optimise_latency")

_WHY_RESERVED = {
  **dict.fromkeys(
    ("gradient_accumulation_count", "num_mini_batches"),
    "Set the `gradient_accumulation_steps_per_replica` argument instead",
  ),
  **dict.fromkeys(
    ("batch_serialization_iterations", "outfeed_loss", "outfeed_mask"),
    "This argument is not compatible with Keras",
  ),
}

_ATTRIBUTE = "_ipu_settings"

# The version of what `to_config` returns, and the fields that it copies.
_FORMAT = 1
_SAVED = (
  "accumulation_steps",
  "pipelining_steps",
  "device_mapping",
  "accumulate_outfeed",
  "asynchronous",
  "infeed",
  "outfeed",
  "stages",
)


class ReplicatedMetricReductionMethod(enum.Enum):
  """How the replicas' metrics become those that callbacks see."""

  NONE = 1  # The last replica's.
  LIST = 2
  SUM = 3
  MEAN = 4


def _checked_keywords(
  given: Mapping[str, Any], allowed: Sequence[str], title: str
) -> dict[str, Any]:
  for name in given:
    if name not in allowed:
      reason = _WHY_RESERVED.get(
        name, "This argument is automatically set by Keras, or is no option"
      )
      raise ValueError(
        f"Found `{name}` key in `{title}`. {reason}. Use only "
        f"{sorted(allowed)}."
      )
  return dict(given)


def _checked_steps(given: Any, earlier: int | None) -> int | None:
  """Returns the number of accumulation steps, which None leaves as it was."""
  if given is not None and (type(given) is not int or given < 1):
    raise ValueError(
      "Expected `gradient_accumulation_steps_per_replica` to be a positive "
      f"integer, but got {given} instead."
    )
  return earlier if given is None else given


@dataclasses.dataclass
class Settings:
  """A model's options. Each `set_` method is also a method of the model."""

  strategy: ipu_strategy._Strategy
  accumulation_steps: int | None = None
  pipelining_steps: int | None = None
  reduction: GradientAccumulationReductionMethod = (
    GradientAccumulationReductionMethod.SUM
  )
  metric_reduction: ReplicatedMetricReductionMethod = (
    ReplicatedMetricReductionMethod.NONE
  )
  device_mapping: list[int] | None = None
  accumulate_outfeed: bool = False
  asynchronous: bool = False
  wraps_optimizer: bool = False
  accumulation: dict[str, Any] = dataclasses.field(default_factory=dict)
  pipelining: dict[str, Any] = dataclasses.field(default_factory=dict)
  infeed: dict[str, Any] = dataclasses.field(default_factory=dict)
  outfeed: dict[str, Any] = dataclasses.field(default_factory=dict)
  # The stage of each call of a layer, in a list for a nested model. It is empty
  # after a reset, and None while any PipelineStage scopes decide.
  stages: list[Any] | None = None
  steps_per_execution: int = 1
  # Each layer, and whether it was trainable when the model was compiled.
  trainable: list[tuple[Layer, bool]] = dataclasses.field(default_factory=list)
  # The TensorSpecs on which a subclass was first traced, and a layer for each.
  input_specs: Nest = None
  input_layers: list[Layer] = dataclasses.field(default_factory=list)
  # By method, the last program that was traced and the key that it is good for.
  programs: dict[str, tuple[Any, Any]] = dataclasses.field(default_factory=dict)

  def set_gradient_accumulation_options(
    self,
    gradient_accumulation_steps_per_replica: int | None = None,
    gradient_accumulation_reduction_method: _Reduction = "sum",
    use_v2_gradient_accumulation_optimizer: bool = False,
    **gradient_accumulation_optimizer_kwargs: Any,
  ) -> None:
    """Sets how many batches make an update, in a model with no pipeline."""
    steps = _checked_steps(
      gradient_accumulation_steps_per_replica, self.accumulation_steps
    )
    keywords = _checked_keywords(
      gradient_accumulation_optimizer_kwargs,
      _ACCUMULATION_KEYWORDS,
      "gradient_accumulation_optimizer_kwargs",
    )
    self.reduction = GradientAccumulationReductionMethod.parse(
      gradient_accumulation_reduction_method
    )
    self.accumulation_steps = steps
    self.wraps_optimizer = use_v2_gradient_accumulation_optimizer
    self.accumulation = keywords or self.accumulation

  def set_pipelining_options(
    self,
    gradient_accumulation_steps_per_replica: int | None = None,
    device_mapping: list[int] | None = None,
    accumulate_outfeed: bool | None = None,
    gradient_accumulation_reduction_method: _Reduction = "sum",
    **pipelining_kwargs: Any,
  ) -> None:
    """Sets a pipeline's depth, its IPUs and its schedule."""
    steps = _checked_steps(
      gradient_accumulation_steps_per_replica, self.pipelining_steps
    )
    keywords = _checked_keywords(
      pipelining_kwargs, _PIPELINING_KEYWORDS, "pipelining_kwargs"
    )
    if device_mapping is not None and not (
      isinstance(device_mapping, (list, tuple))
      and all(type(ipu) is int and ipu >= 0 for ipu in device_mapping)
    ):
      raise ValueError(
        "Expected `device_mapping` to be a list of integers, but got "
        f"{device_mapping!r}."
      )
    self.reduction = GradientAccumulationReductionMethod.parse(
      gradient_accumulation_reduction_method
    )
    self.pipelining_steps = steps
    self.pipelining = keywords or self.pipelining
    if device_mapping is not None:
      self.device_mapping = list(device_mapping)
    if accumulate_outfeed is not None:
      self.accumulate_outfeed = accumulate_outfeed

  def set_replication_options(
    self,
    replicated_metric_reduction_method: ReplicatedMetricReductionMethod
    | str = "NONE",
  ) -> None:
    """Sets how the replicas' metrics are combined."""
    self.metric_reduction = parse_enum(
      ReplicatedMetricReductionMethod, replicated_metric_reduction_method
    )

  def set_asynchronous_callbacks(self, asynchronous: bool = False) -> None:
    """Sets whether callbacks see every batch, or one for each execution."""
    self.asynchronous = asynchronous

  def set_infeed_queue_options(self, **kwargs: Any) -> None:
    """Checks and keeps the options. They change no result."""
    self.infeed = _checked_keywords(kwargs, _INFEED_KEYWORDS, "kwargs")

  def set_outfeed_queue_options(self, **kwargs: Any) -> None:
    """Checks and keeps the options. They change no result."""
    self.outfeed = _checked_keywords(kwargs, _OUTFEED_KEYWORDS, "kwargs")

  def to_config(self) -> Config:
    """Returns the options that are saved with a model."""
    return {
      "format": _FORMAT,
      "reduction": self.reduction.name,
      "metric_reduction": self.metric_reduction.name,
      "wraps_optimizer": self.wraps_optimizer,
      **{name: getattr(self, name) for name in _SAVED},
    }

  def load_config(self, config: Config) -> None:
    """Takes the options from what `to_config` returned."""
    if config["format"] > _FORMAT:
      raise ValueError(
        f"This model's IPU options have format {config['format']}. Upgrade "
        "ipu_tensorflow_addons to load it."
      )
    self.reduction = GradientAccumulationReductionMethod.parse(
      config["reduction"]
    )
    self.set_replication_options(config["metric_reduction"])
    self.wraps_optimizer = config.get("wraps_optimizer", False)
    for name in _SAVED:
      setattr(self, name, config[name])


def of(model: Model) -> Settings | None:
  """Returns the settings of a model that was made in an IPUStrategy's scope."""
  return vars(model).get(_ATTRIBUTE)


def required(model: Model) -> Settings:
  """Returns the settings of a model that is known to have them."""
  return vars(model)[_ATTRIBUTE]


def would_attach() -> bool:
  """Returns whether a model that is made now gets settings."""
  strategy = ipu_strategy.current()
  return bool(strategy and strategy.enable_keras_extensions)


def attach(model: Model) -> None:
  """Gives a new model the default settings, unless it has some."""
  strategy = ipu_strategy.current()
  assert strategy
  model.__dict__.setdefault(_ATTRIBUTE, Settings(strategy))
