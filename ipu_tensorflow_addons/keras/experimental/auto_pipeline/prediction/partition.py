"""Profiles a model, finds its best partition, and applies it.

A partition of L calls of layers over K IPUs is a list of K + 1 integers from 0
to L. Stage k has calls `partition[k]` to `partition[k + 1] - 1`.
"""

from __future__ import annotations

import bisect
import contextlib
import sys
import warnings
from typing import Callable, Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Model
from ipu_tensorflow_addons.compat import stages
from ipu_tensorflow_addons.keras.experimental.auto_pipeline.utils import (
  pva_utils,
)
from ipu_tensorflow_addons.planning import checks, costs, formats, ipus, search
from ipu_tensorflow_addons.planning.costs import INF
from ipu_tensorflow_addons.planning.estimation import inputs, profiles

parse_layer_profile = pva_utils.left_out("parse_layer_profile")


def create_model_profile(
  create_model: Callable[[], Model],
  batch_size: int,
  autopipe_config: formats.AutoPipelineConfiguration,
  ipu_cfg: object = None,
  *,
  input_shapes: inputs.Shapes | None = None,
) -> formats.ModelInfo:
  """Returns an estimate of each layer's cycles and memory. It runs nothing.

  Args:
    create_model: Returns a Keras model. In a program that has imported
      `tensorflow.python.ipu`, it is called in an IPUStrategy's scope.
    batch_size: The inputs' first size, unless a functional model fixes it.
    autopipe_config: Its `ipu` is "bow" (the default), "mk2" or "c600".
    ipu_cfg: Unused, since nothing is compiled.
    input_shapes: For a model that leaves other sizes open, the sizes of each
      input without the batch, or a `tf.TensorSpec` of them with the dtype.
  """
  del ipu_cfg
  if isinstance(create_model, tf.keras.Model):
    raise TypeError("`create_model` must be a function, such as lambda: model.")
  ipu, batch_size = (
    checks.configured_ipu(autopipe_config),
    checks.batch_size(batch_size),
  )
  if not autopipe_config.get("usePoplarEstimation", True):
    warnings.warn(
      "usePoplarEstimation=False asks for measured cycles, but this package "
      "only estimates them.",
      stacklevel=2,
    )
  runtime = sys.modules.get("tensorflow.python.ipu")
  with contextlib.ExitStack() as scopes:
    if runtime and not tf.distribute.has_strategy():
      scopes.enter_context(runtime.ipu_strategy.IPUStrategyV1().scope())
    model = create_model()
  profile = profiles.estimate(model, batch_size, ipu, input_shapes)
  if profile["batchSize"] != batch_size:
    warnings.warn(
      f"The model fixes its batch size at {profile['batchSize']}, so the "
      f"profile is not for {batch_size}.",
      stacklevel=2,
    )
  return profile


def get_cluster_info(
  ipu_count: int, ipu: str = ipus.DEFAULT
) -> formats.IPUClusterInfo:
  """Returns the figures of so many "bow", "mk2" or "c600" IPUs in a line."""
  return ipus.cluster(checks.ipu(ipu), checks.ipu_count(ipu_count))


def get_auto_pipeline_partition_by_cycle_and_transfer(
  model_profile: formats.ModelInfo,
  cluster_info: formats.IPUClusterInfo,
  config: formats.AutoPipelineConfiguration,
) -> list[int]:
  """Returns the partition with the least compute plus transfer.

  Raises:
    ValueError: If a field is malformed, or no partition fits. It then names
      what is too large, and the fewest IPUs that would do.
  """
  cluster = checks.cluster(cluster_info)
  limit = costs.memory_limit(cluster, checks.memory_proportion(config))
  return search.best_partition(checks.profile(model_profile), cluster, limit)


def get_model_cost_matrix(
  model_profile: formats.ModelInfo, mem_limit: float
) -> np.ndarray:
  """Returns `[L, L]`: the cycles of layers a to b, inclusive.

  It is `INF` if b < a, if they need more than `mem_limit` bytes, or if they
  would split a reused layer or lose a Keras mask.
  """
  return costs.stage_cycles(checks.profile(model_profile), mem_limit)


def get_transfer_cost_matrix(
  model_profile: formats.ModelInfo, cluster_info: formats.IPUClusterInfo
) -> np.ndarray:
  """Returns `[K, L, L]`: the transfer of layers a to b on IPU k, or `INF`."""
  receive, send = costs.transfers(
    checks.profile(model_profile), checks.cluster(cluster_info)
  )
  cycles = receive[:, :, None] + send[:, None]
  cycles[:, np.tri(send.shape[1], k=-1, dtype=bool)] = INF
  return cycles


def apply_partition(model: Model, partition: Sequence[int]) -> None:
  """Assigns a model's layers to stages. With one stage, it is not pipelined.

  Args:
    model: A model that was made or loaded in an IPUStrategy's scope.
    partition: A partition of its profile.

  Raises:
    ValueError: If the partition would put a variable on two IPUs, or lose a
      Keras mask that a layer or the loss needs. The model is then unchanged.
  """
  if not hasattr(model, "get_pipeline_stage_assignment"):
    raise ValueError(
      "The model has no pipeline stages. Make or load it in an IPUStrategy's "
      "scope, with a Poplar SDK or under `ipu-addons run`."
    )
  assignments = model.get_pipeline_stage_assignment()
  leaves = list(stages.leaves(assignments))
  cuts = checks.partition(partition, len(leaves))
  if len(cuts) == 2:
    model.reset_pipeline_stage_assignment()
    return
  calls = [
    stages.StagedCall(leaf.layer, bisect.bisect(cuts, index) - 1)
    for index, leaf in enumerate(leaves)
  ]
  split = stages.split_variable(calls, range(len(cuts) - 1))
  if split:
    raise ValueError(
      f"With the partition {cuts}, {split}, which only one IPU can hold. Cut "
      "elsewhere, or use set_pipeline_stage_assignment with a `device_mapping` "
      "that puts both stages on one IPU."
    )
  specs = stages.declared_specs(model)
  if specs is not None:  # If not, the model is checked when it runs.
    stages.refuse_lost_masks(model, calls, specs, "test")
  for leaf, call in zip(leaves, calls):
    leaf.pipeline_stage = call.stage
  model.set_pipeline_stage_assignment(assignments)
