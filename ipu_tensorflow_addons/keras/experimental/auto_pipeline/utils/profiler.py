"""Has Poplar write reports. These functions need IPU TensorFlow."""

from __future__ import annotations

import copy
from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons.compat import keras_internals, stages
from ipu_tensorflow_addons.keras.experimental.auto_pipeline.utils import (
  keras_utils,
)


def create_strategy(
  n_ipu: int, report_helper: Any, compile_only: bool = True, cfg: Any = None
) -> tf.distribute.Strategy:
  """Configures IPUs to write reports, and returns their strategy.

  Args:
    n_ipu: How many IPUs to select.
    report_helper: An `ipu.test_utils.ReportHelper`.
    compile_only: Whether to compile without attaching to IPUs.
    cfg: An `IPUConfig` to start from, which is not changed.
  """
  try:
    from tensorflow.python import ipu
  except ImportError:
    raise ImportError(
      "create_strategy needs a Poplar SDK's TensorFlow. Without one, use "
      "create_model_profile for estimates."
    ) from None

  config = ipu.config.IPUConfig() if cfg is None else copy.deepcopy(cfg)
  config.auto_select_ipus = n_ipu
  connection, kinds = config.device_connection, ipu.config.DeviceConnectionType
  connection.version = "ipu2"
  connection.type = kinds.PRE_COMPILE if compile_only else kinds.ALWAYS
  if compile_only:
    connection.enable_remote_buffers = True
  config.compilation_poplar_options = {
    **config.compilation_poplar_options,
    "debug.allowOutOfMemory": "true",
    "profiler.includeCycleEstimates": "true",
  }
  report_helper.set_autoreport_options(config, output_execution_profile=True)
  config.configure_ipu_system()
  return ipu.ipu_strategy.IPUStrategyV1()


def profile_layer_from_assignment(
  assignment: stages.Assignment,
  batch_size: int,
  strategy: tf.distribute.Strategy,
  report_helper: Any,
) -> str:
  """Runs one call of a layer on zeros, and returns the path of its report."""
  arguments = keras_internals.assigned_arguments(assignment)
  zeros = []

  def add_zeros(x: Any) -> None:
    shape = keras_utils.prepend_batchsize(x.shape, batch_size)
    zeros.append(tf.zeros(shape, x.dtype))

  keras_utils.tf_nested_map_structure_tensor(add_zeros, arguments)

  # As constants, the compiler would fold the zeros away.
  @tf.function(jit_compile=True)
  def call(*tensors: tf.Tensor) -> Any:
    given = iter(tensors)
    args, kwargs = keras_utils.tf_nested_map_structure_tensor(
      lambda _: next(given), arguments
    )
    return assignment.layer(*args, **kwargs)

  with strategy.scope():
    strategy.run(call, zeros)
  return report_helper.find_reports()[-1]
