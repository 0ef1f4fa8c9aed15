"""Provides the model's modules under the names that an SDK gives them."""

from __future__ import annotations

import functools
import sys
from typing import Any

import keras
import tensorflow as tf

from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.ipu_model import patching, unmodelled
from ipu_tensorflow_addons.ipu_model.ipu import (
  config,
  ipu_infeed_queue,
  ipu_outfeed_queue,
  ipu_strategy,
  loops,
  optimizers,
  scopes,
  single_process,
  test_utils,
  utils,
)
from ipu_tensorflow_addons.ipu_model.ipu.ops import (
  array_ops,
  cross_replica_ops,
  f8_ops,
  gen_popnn_ops,
  nn_ops,
  pipelining_ops,
)
from ipu_tensorflow_addons.ipu_model.keras import extensions
from ipu_tensorflow_addons.ipu_model.keras2 import moved_names
from ipu_tensorflow_addons.ipu_model.runtime import placement

_IPU = "tensorflow.python.ipu"

_UNMODELLED = {
  "C++ custom operations": ["custom_ops", "ops.custom_ops"],
  "estimators": ["ipu_estimator", "ipu_pipeline_estimator", "ipu_run_config"],
  "multi-process runs": [
    "distributed",
    "distributed.popdist_strategy",
    "horovod",
    "horovod.popdist_strategy",
    "ipu_multi_worker_strategy",
  ],
  "export for serving": ["serving"],
}


def _ipu_modules() -> dict[str, Any]:
  """Returns each module, or the members of one, by its name in `ipu`."""
  reduction = optimizers.GradientAccumulationReductionMethod
  return {
    "config": config,
    "gradient_accumulation": {reduction.__name__: reduction},
    "ipu_compiler": {"compile": scopes.compile},
    "ipu_infeed_queue": ipu_infeed_queue,
    "ipu_outfeed_queue": ipu_outfeed_queue,
    "ipu_strategy": ipu_strategy,
    "loops": loops,
    "optimizers": optimizers,
    "optimizers.cross_replica_optimizer": optimizers,
    "optimizers.gradient_accumulation_optimizer": optimizers,
    "optimizers.ipu_optimizer": optimizers,
    "scopes": scopes,
    "test_utils": test_utils,
    "utils": utils,
  }


def _op_modules() -> dict[str, Any]:
  def from_array_ops(*names: str) -> dict[str, Any]:
    return {name: getattr(array_ops, name) for name in names}

  return {
    "cross_replica_ops": cross_replica_ops,
    "embedding_ops": from_array_ops("embedding_lookup"),
    "f8_ops": f8_ops,
    "functional_ops": from_array_ops("outlined_function"),
    "image_ops": from_array_ops("normalise_image"),
    "math_ops": from_array_ops("segment_sum", "serialized_matmul"),
    "nn_ops": nn_ops,
    "op_util": from_array_ops("get_activation_name"),
    "pipelining_ops": pipelining_ops,
    "rand_ops": from_array_ops("dropout"),
    "replication_ops": {
      "replication_index": cross_replica_ops.replication_index
    },
    "slicing_ops": from_array_ops("sequence_slice"),
  }


def _provide(name: str, contents: Any) -> Any:
  if isinstance(contents, dict):
    return unmodelled.module(name, "this part of IPU TensorFlow", **contents)
  return patching.provide(name, contents)


def _provide_tensorflow() -> None:
  unmodelled.module(
    _IPU,
    "this part of IPU TensorFlow",
    outlined_function=array_ops.outlined_function,
  )
  patching.module(f"{_IPU}.ops")
  for name, contents in _ipu_modules().items():
    _provide(f"{_IPU}.{name}", contents)
  for name, contents in _op_modules().items():
    patching.provide(f"{_IPU}.{name}", _provide(f"{_IPU}.ops.{name}", contents))
  for feature, names in _UNMODELLED.items():
    for name in names:
      unmodelled.module(f"{_IPU}.{name}", feature)
  patching.provide(
    "tensorflow.compiler.plugin.poplar.ops.gen_popnn_ops", gen_popnn_ops
  )
  unmodelled.module("pva", "pva reports")
  ipu_infeed_queue.install()
  ipu_strategy.install()
  placement.install()


def _provide_keras() -> None:
  members = extensions.members()
  ipu = patching.module("keras.ipu", **members)
  wrappers = patching.module(
    "keras.ipu.optimizers",
    ALSOptimizer=members["ALSOptimizer"],
    GradientAccumulationOptimizer=extensions.GradientAccumulationOptimizer,
  )
  # `tf.keras` and `import tensorflow.keras` are separate objects.
  import tensorflow.compat.v1 as tf1
  import tensorflow.compat.v2 as tf2
  import tensorflow.keras

  for package in (
    keras,
    tf.keras,
    tf.compat.v1.keras,
    tf.compat.v2.keras,
    tf1.keras,
    tf2.keras,
    tensorflow.keras,
    sys.modules["tensorflow.keras"],
    # What `from tensorflow import keras` has given, on Keras 2 and on Keras 3.
    sys.modules.get("keras.api._v2.keras", keras),
    sys.modules.get("keras._tf_keras.keras", keras),
  ):
    vars(package)["ipu"] = ipu
  sys.modules["tensorflow.keras.ipu"] = ipu
  sys.modules["tensorflow.keras.ipu.optimizers"] = wrappers
  extensions.install()


@functools.lru_cache(maxsize=None)
def install() -> None:
  _provide_tensorflow()
  _provide_keras()
  single_process.install()
  moved_names.install()
  if KERAS_3:
    from ipu_tensorflow_addons.ipu_model.keras2 import idioms

    idioms.install()
