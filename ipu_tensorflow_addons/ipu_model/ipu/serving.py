"""`ipu.serving`: exports a function as a SavedModel, for a batch at a time.

An SDK's export holds a program that is compiled for an IPU. This one has the
same signature and holds ordinary operations, so it runs wherever TensorFlow
does.
"""

from __future__ import annotations

from typing import Any, Callable, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Model, Nest
from ipu_tensorflow_addons.ipu_model.ipu import _calling, _exporting
from ipu_tensorflow_addons.ipu_model.ipu._exporting import Signature
from ipu_tensorflow_addons.ipu_model.ipu.ops import _pipeline_arguments
from ipu_tensorflow_addons.ipu_model.runtime import (
  pipelines,
  schedules,
  tracing,
)

_Step = Callable[..., Nest]


def export_single_step(
  predict_step: _Step,
  export_dir: str,
  iterations: int,
  predict_step_signature: Signature = None,
  input_dataset: tf.data.Dataset | None = None,
  output_names: str | Sequence[str] | None = None,
  preprocessing_step: _Step | None = None,
  preprocessing_step_signature: Signature = None,
  postprocessing_step: _Step | None = None,
  postprocessing_step_signature: Signature = None,
  purge_export_dir: bool = False,
) -> _Step:
  """Saves `postprocess(predict(preprocess(inputs)))`, with frozen variables.

  A function's signature is the one given for it, or else that of
  `input_dataset` if it comes first, or else its own `input_signature`.
  `iterations` has no effect.

  Returns:
    The `tf.function` that was saved, as `predict` and `serving_default`. It
    gives a flat list, or with `output_names` a dictionary.
  """
  _exporting.check_directory(export_dir, purge_export_dir)
  steps = [
    (preprocessing_step, preprocessing_step_signature, "preprocessing_step"),
    (predict_step, predict_step_signature, "predict_step"),
    (postprocessing_step, postprocessing_step_signature, "postprocessing_step"),
  ]
  parts = _exporting.parts(steps, input_dataset)
  return _exporting.save(parts, export_dir, output_names)


def export_pipeline(
  computational_stages: Sequence[_Step],
  export_dir: str,
  iterations: int,
  inputs: Nest = None,
  device_mapping: Sequence[int] | None = None,
  pipeline_schedule: schedules.PipelineSchedule | None = None,
  poplar_options: Sequence[Any] | None = None,
  name: str | None = None,
  predict_step_signature: Signature = None,
  input_dataset: tf.data.Dataset | None = None,
  output_names: str | Sequence[str] | None = None,
  preprocessing_step: _Step | None = None,
  preprocessing_step_signature: Signature = None,
  postprocessing_step: _Step | None = None,
  postprocessing_step_signature: Signature = None,
  purge_export_dir: bool = False,
) -> _Step:
  """Does as `export_single_step`, for stages whose depth is `iterations`.

  `inputs` are the first stage's leading arguments, and are fixed. A signature
  must cover them, and a dataset must not.
  """
  _exporting.check_directory(export_dir, purge_export_dir)
  count = len(computational_stages)
  mapping = list(device_mapping or range(count))
  schedule = pipeline_schedule or schedules.PipelineSchedule.Grouped
  schedules.check_mapping(schedule, mapping, count, is_training=False)
  _pipeline_arguments.check_stage_options(
    "poplar_options", poplar_options, count
  )
  schedules.check(
    schedule, None, schedules.phases(schedule, mapping, False), iterations
  )
  fixed = _calling.as_list(inputs)

  def predict(*values: tf.Tensor) -> Nest:
    stages, results = (
      pipelines.Stages(),
      [*map(tf.convert_to_tensor, fixed), *values],
    )
    for index, (stage, ipu) in enumerate(zip(computational_stages, mapping)):
      function = tracing.python_form(stage)
      results = stages.run(index, ipu, function, _calling.as_list(results), {})
    return results

  steps = [
    (preprocessing_step, preprocessing_step_signature, "preprocessing_step"),
    (computational_stages[0], predict_step_signature, "predict_step"),
    (postprocessing_step, postprocessing_step_signature, "postprocessing_step"),
  ]
  parts = [
    part._replace(function=predict) if part.role == "predict_step" else part
    for part in _exporting.parts(steps, input_dataset, len(fixed))
  ]
  return _exporting.save(parts, export_dir, output_names)


def export_keras(
  model: Model,
  export_dir: str,
  batch_size: int | None = None,
  *args: Any,
  **kwargs: Any,
) -> _Step:
  """Calls the model's `export_for_ipu_serving`, with the same arguments."""
  if not hasattr(model, "export_for_ipu_serving"):
    raise ValueError(
      "The provided model was not created inside an IPU strategy. Make it, or "
      "load it, in an IPUStrategy's scope."
    )
  return model.export_for_ipu_serving(export_dir, batch_size, *args, **kwargs)
