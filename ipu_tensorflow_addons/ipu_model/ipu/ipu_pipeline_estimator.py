"""`ipu.ipu_pipeline_estimator`: an estimator whose `model_fn` gives stages."""

from __future__ import annotations

import inspect
from typing import Any, Callable, NamedTuple, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import DTypeLike, Nest
from ipu_tensorflow_addons.ipu_model.ipu import (
  _estimators,
  gradient_accumulation,
)
from ipu_tensorflow_addons.ipu_model.ipu._estimators import EVAL, PREDICT, TRAIN
from ipu_tensorflow_addons.ipu_model.ipu.ops import pipelining_ops

_REQUIRED = {
  TRAIN: ["optimizer_function"],
  EVAL: ["eval_metrics_fn"],
  PREDICT: [],
}
_Method = gradient_accumulation.GradientAccumulationReductionMethod


class _Fields(NamedTuple):
  mode: str
  computational_stages: Sequence[Callable[..., Nest]]
  gradient_accumulation_count: int
  eval_metrics_fn: Callable[..., Any]
  optimizer_function: Callable[..., Any] | None
  device_mapping: Sequence[int] | None
  loss_accumulator_dtype: DTypeLike | None
  training_hooks: Sequence[Any] | None
  evaluation_hooks: Sequence[Any] | None
  prediction_hooks: Sequence[Any] | None
  reduction_method: _Method
  pipeline_op_kwargs: dict[str, Any]


class IPUPipelineEstimatorSpec(_Fields):
  """Describes a pipeline. Other keywords go to `pipelining_ops.pipeline`."""

  def __new__(
    cls,
    mode: str,
    computational_stages: Sequence[Callable[..., Nest]],
    gradient_accumulation_count: int | None = None,
    eval_metrics_fn: Callable[..., Any] | None = None,
    optimizer_function: Callable[..., Any] | None = None,
    device_mapping: Sequence[int] | None = None,
    loss_accumulator_dtype: DTypeLike | None = None,
    training_hooks: Sequence[Any] | None = None,
    evaluation_hooks: Sequence[Any] | None = None,
    prediction_hooks: Sequence[Any] | None = None,
    reduction_method: _Method = _Method.SUM,
    **pipeline_op_kwargs: Any,
  ) -> IPUPipelineEstimatorSpec:
    given = locals()
    for name in (*_REQUIRED[mode], "gradient_accumulation_count"):
      if not given[name]:
        raise ValueError(f"The spec must contain `{name}`, in the mode {mode}.")
    if "accumulate_outfeed" in pipeline_op_kwargs:
      raise ValueError(
        "accumulate_outfeed cannot be passed: the estimator sets it."
      )
    return super().__new__(cls, *(given[name] for name in cls._fields))


class IPUPipelineEstimator(_estimators.Base):
  """An estimator for a pipeline, whose first stage reads the dataset."""

  def _program(
    self, mode: str, feeds: _estimators.Feeds
  ) -> tuple[tf.Operation, IPUPipelineEstimatorSpec]:
    if {"features", "labels"} & set(
      inspect.signature(self._user_fn).parameters
    ):
      raise ValueError(
        "A pipeline's model_fn must not have `features` or `labels` as "
        "arguments."
      )
    spec = self._call_user(self._user_fn, mode=mode)
    if not isinstance(spec, IPUPipelineEstimatorSpec):
      raise TypeError("model_fn must return an IPUPipelineEstimatorSpec.")
    self._check(spec)
    group = spec.gradient_accumulation_count
    pipeline = pipelining_ops.pipeline(
      spec.computational_stages,
      group,
      repeat_count=self._options.iterations_per_loop // group,
      infeed_queue=feeds.infeed,
      outfeed_queue=feeds.outfeed,
      optimizer_function=spec.optimizer_function if mode == TRAIN else None,
      device_mapping=spec.device_mapping,
      outfeed_loss=mode == TRAIN,
      reduction_method=spec.reduction_method,
      **spec.pipeline_op_kwargs,
    )
    return pipeline, spec

  def _check(self, spec: IPUPipelineEstimatorSpec) -> None:
    steps, group = (
      self._options.iterations_per_loop,
      spec.gradient_accumulation_count,
    )
    if steps % group:
      rule = "cannot be less than" if steps < group else "must be divisible by"
      raise ValueError(
        f"iterations_per_loop ({steps}) {rule} gradient_accumulation_count "
        f"({group})."
      )
    ipus = len(
      set(spec.device_mapping or range(len(spec.computational_stages)))
    )
    if not self._options.num_shards / 2 < ipus <= self._options.num_shards:
      raise ValueError(
        f"This pipeline requires {ipus} IPUs, but `num_shards` is "
        f"{self._options.num_shards}."
      )

  def _results(
    self, spec: IPUPipelineEstimatorSpec, stacked: Nest
  ) -> dict[str, Any]:
    if spec.mode == TRAIN:
      return {"loss": _estimators.mean(stacked)}
    if spec.mode == PREDICT:
      if isinstance(stacked, (list, tuple)):
        if len(stacked) != 1:
          raise ValueError(
            "The last stage must return exactly one prediction tensor, or a "
            "dict."
          )
        (stacked,) = stacked
      return {"predictions": stacked}
    metrics = _estimators.call_with(spec.eval_metrics_fn, stacked)
    if not isinstance(metrics, dict):
      raise TypeError("eval_metrics_fn must return a dict.")
    if "loss" not in metrics:
      raise KeyError("The result of eval_metrics_fn must contain 'loss'.")
    others = {name: x for name, x in metrics.items() if name != "loss"}
    return {
      "loss": _estimators.mean(metrics["loss"]),
      "eval_metric_ops": others,
    }
