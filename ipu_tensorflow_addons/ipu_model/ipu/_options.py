"""The tree of options in an `IPUConfig`, with their defaults."""

from __future__ import annotations

import enum
from typing import Any


class DeviceConnectionType(enum.Enum):
  """When a process attaches to its IPUs, if it does."""

  ALWAYS = 0
  ON_DEMAND = 1
  NEVER = 2
  PRE_COMPILE = 3


class StochasticRoundingBehaviour(enum.Enum):
  """Whether float16 rounds at random. The model treats the last two alike."""

  OFF = 0
  ON = 1
  REPLICA_IDENTICAL_ONLY = 2

  @staticmethod
  def from_bool(value: bool) -> StochasticRoundingBehaviour:
    if value:
      return StochasticRoundingBehaviour.ON
    return StochasticRoundingBehaviour.OFF


# The model takes the remaining enums as options, but they change no result.


class SelectionOrder(enum.Enum):
  AUTO = 0
  ZIGZAG = 1
  SNAKE = 2
  HOOF = 3


class SchedulingAlgorithm(enum.Enum):
  CHOOSE_BEST = 0
  CLUSTERING = 1
  POST_ORDER = 2
  LOOK_AHEAD = 3
  SHORTEST_PATH = 4


class MergeRemoteBuffersBehaviour(enum.Enum):
  NO_MERGING = 0
  MERGE = 1
  IF_BENEFICIAL = 2


class ExecutionProfileType(enum.Enum):
  NO_PROFILE = 0
  DEVICE_PROFILE = 1
  IPU_PROFILE = 2
  TILE_PROFILE = 3


# These take an int or a list of them. Every other has the type of its default.
SELECTIONS = ("auto_select_ipus", "select_ipus")
DEPRECATED = ("optimizations.enable_fast_math",)

DEFAULTS: dict[str, Any] = {
  "auto_select_ipus": [],
  "select_ipus": [],
  "allow_recompute": False,
  "selection_order": SelectionOrder.AUTO,
  "serialization_output_folder": "",
  "compilation_poplar_options": {},
  "gcl_poplar_options": {},
  "convolutions.poplar_options": {},
  "pooling.poplar_options": {},
  "slices.poplar_options": {},
  "matmuls.poplar_options": {},
  "matmuls.clear_pass_type": False,
  "device_connection.type": DeviceConnectionType.ALWAYS,
  "device_connection.version": "",
  "device_connection.enable_remote_buffers": False,
  "floating_point_behaviour.inv": False,
  "floating_point_behaviour.div0": False,
  "floating_point_behaviour.oflo": False,
  "floating_point_behaviour.nanoo": False,
  "floating_point_behaviour.set_all": False,
  "floating_point_behaviour.esr": StochasticRoundingBehaviour.OFF,
  "io_tiles.num_io_tiles": 0,
  "io_tiles.place_ops_on_io_tiles": False,
  "io_tiles.available_memory_proportion": 0.9,
  "ipu_model.compile_ipu_code": True,
  "ipu_model.tiles_per_ipu": 0,
  "ipu_model.version": "ipu2",
  "norms.use_stable_statistics": False,
  "norms.experimental.distributed_batch_norm_replica_group_size": 1,
  "experimental.always_rearrange_copies_on_the_host": False,
  "experimental.enable_remote_buffer_embedding": False,
  "experimental.enable_prng_stability": False,
  "experimental.multi_replica_distribution.process_index": 0,
  "experimental.multi_replica_distribution.process_count": 0,
  "scheduling.algorithm": SchedulingAlgorithm.CHOOSE_BEST,
  "scheduling.maximum_scheduler_lookahead_depth": 5,
  "scheduling.maximum_scheduler_search_space_size": 64,
  "optimizations.math.fast": False,
  "optimizations.math.dot_strength": True,
  "optimizations.prefetch_data_streams": True,
  "optimizations.enable_graph_outlining": True,
  "optimizations.merge_infeed_io_copies": True,
  "optimizations.enable_gather_simplifier": True,
  "optimizations.enable_dynamic_slice_replacement": True,
  "optimizations.combine_embedding_lookups": False,
  "optimizations.combine_matmuls": False,
  "optimizations.enable_fast_math": False,
  "optimizations.maximum_cross_replica_sum_buffer_size": 0,
  "optimizations.maximum_reduce_scatter_buffer_size": 0,
  "optimizations.maximum_inter_ipu_copies_buffer_size": 0,
  "optimizations.maximum_send_recv_cluster_size": 0,
  "optimizations.maximum_reduce_many_buffer_size": 0,
  "optimizations.maximum_all_gather_buffer_size": 0,
  "optimizations.triangular_solve_expander_block_size": 0,
  "optimizations.cholesky_block_size": 0,
  "optimizations.minimum_remote_tensor_size": 128,
  "optimizations.merge_remote_buffers": (
    MergeRemoteBuffersBehaviour.IF_BENEFICIAL
  ),
}
