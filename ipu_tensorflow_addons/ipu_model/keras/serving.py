"""Models `export_for_ipu_serving`, a method of IPU Keras's models."""

from __future__ import annotations

from typing import Callable, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Model, Nest
from ipu_tensorflow_addons.compat import keras_internals
from ipu_tensorflow_addons.ipu_model.ipu import _exporting
from ipu_tensorflow_addons.ipu_model.ipu._exporting import Signature
from ipu_tensorflow_addons.ipu_model.keras import (
  call_graph,
  pipelines,
  settings,
)
from ipu_tensorflow_addons.ipu_model.runtime import tracing

_Step = Callable[..., Nest]


def export_for_ipu_serving(
  model: Model,
  export_dir: str,
  batch_size: int | tf.Tensor | None = None,
  output_names: str | Sequence[str] | None = None,
  preprocessing_step: _Step | None = None,
  preprocessing_step_signature: Signature = None,
  postprocessing_step: _Step | None = None,
  postprocessing_step_signature: Signature = None,
  purge_export_dir: bool = False,
) -> _Step:
  """Does as `ipu.serving.export_single_step`, with the model's inference.

  `batch_size` takes the place of the first dimension of each of its inputs.
  """
  _exporting.check_directory(export_dir, purge_export_dir)
  specs = tf.nest.map_structure(
    lambda x: _with_batch(x, batch_size), _inputs(model)
  )
  options, calls = (
    settings.required(model),
    pipelines.staged_calls(model, specs),
  )
  if pipeline := pipelines.pipeline_of(calls):
    mapping = pipelines.device_mapping(options, pipeline)
    pipelines.check(calls, options, mapping, False, options.steps_per_execution)

  def predict(*values: tf.Tensor) -> Nest:
    inputs = tf.nest.pack_sequence_as(specs, values)
    with options.strategy.replica_scope():
      return tracing.with_autograph(model)(inputs, training=False)

  before = _exporting.parts(
    [(preprocessing_step, preprocessing_step_signature, "preprocessing_step")]
  )
  after = _exporting.parts(
    [
      (
        postprocessing_step,
        postprocessing_step_signature,
        "postprocessing_step",
      )
    ]
  )
  own = _exporting.Part(predict, tf.nest.flatten(specs), "predict_step")
  return _exporting.save([*before, own, *after], export_dir, output_names)


def _inputs(model: Model) -> Nest:
  """Returns the nest of the specs of a model's inputs, with their names."""
  signature = getattr(model.call, "input_signature", None)
  graph_inputs = keras_internals.graph_inputs(model)
  if graph_inputs is not None and not signature:
    return tf.nest.map_structure(
      lambda x: tf.TensorSpec(x.shape, x.dtype, x._keras_history[0].name),
      graph_inputs,
    )
  specs = signature[0] if signature else call_graph.traced_specs(model)
  if specs is None:
    raise RuntimeError(
      "Cannot get model's input signature. Build the model, or call it, first."
    )
  named = [
    tf.TensorSpec(spec.shape, spec.dtype, f"input_{number}")
    for number, spec in enumerate(tf.nest.flatten(specs), 1)
  ]
  return tf.nest.pack_sequence_as(specs, named)


def _with_batch(
  spec: tf.TensorSpec, size: int | tf.Tensor | None
) -> tf.TensorSpec:
  shape = (
    spec.shape if size is None else tf.TensorShape([int(size), *spec.shape[1:]])
  )
  if not shape.is_fully_defined():
    raise ValueError(
      f"Not all dimensions of inputs can be determined: {spec.name} has "
      f"{shape}. Pass `batch_size`, or build the model with static shapes."
    )
  return tf.TensorSpec(shape, spec.dtype, spec.name)
