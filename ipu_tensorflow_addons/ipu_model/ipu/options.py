"""The tree of options in an `IPUConfig`, with their defaults."""

from __future__ import annotations

import enum
from typing import Any


class DeviceConnectionType(enum.Enum):
  ALWAYS = 0
  ON_DEMAND = 1
  NEVER = 2
  PRE_COMPILE = 3


class StochasticRoundingBehaviour(enum.Enum):
  OFF = 0
  ON = 1
  REPLICA_IDENTICAL_ONLY = 2

  @staticmethod
  def from_bool(value: bool) -> StochasticRoundingBehaviour:
    return StochasticRoundingBehaviour(int(bool(value)))


class SelectionOrder(enum.Enum):
  AUTO, ZIGZAG, SNAKE, HOOF = range(4)


class SchedulingAlgorithm(enum.Enum):
  CHOOSE_BEST, CLUSTERING, POST_ORDER, LOOK_AHEAD, SHORTEST_PATH = range(5)


class MergeRemoteBuffersBehaviour(enum.Enum):
  NO_MERGING, MERGE, IF_BENEFICIAL = range(3)


class ExecutionProfileType(enum.Enum):
  NO_PROFILE, DEVICE_PROFILE, IPU_PROFILE, TILE_PROFILE = range(4)


def _each(prefix: str, names: str, default: Any) -> dict[str, Any]:
  return {prefix + name: default for name in names.split()}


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
  **_each("floating_point_behaviour.", "inv div0 oflo nanoo set_all", False),
  "floating_point_behaviour.esr": StochasticRoundingBehaviour.OFF,
  "io_tiles.num_io_tiles": 0,
  "io_tiles.place_ops_on_io_tiles": False,
  "io_tiles.available_memory_proportion": 0.9,
  "ipu_model.compile_ipu_code": True,
  "ipu_model.tiles_per_ipu": 0,
  "ipu_model.version": "ipu2",
  "norms.use_stable_statistics": False,
  "norms.experimental.distributed_batch_norm_replica_group_size": 1,
  **_each(
    "experimental.",
    """always_rearrange_copies_on_the_host enable_remote_buffer_embedding
    enable_prng_stability""",
    False,
  ),
  "experimental.multi_replica_distribution.process_index": 0,
  "experimental.multi_replica_distribution.process_count": 0,
  "scheduling.algorithm": SchedulingAlgorithm.CHOOSE_BEST,
  "scheduling.maximum_scheduler_lookahead_depth": 5,
  "scheduling.maximum_scheduler_search_space_size": 64,
  "optimizations.math.fast": False,
  "optimizations.math.dot_strength": True,
  **_each(
    "optimizations.",
    """prefetch_data_streams enable_graph_outlining merge_infeed_io_copies
    enable_gather_simplifier enable_dynamic_slice_replacement""",
    True,
  ),
  **_each(
    "optimizations.",
    "combine_embedding_lookups combine_matmuls enable_fast_math",
    False,
  ),
  **_each(
    "optimizations.",
    """maximum_cross_replica_sum_buffer_size maximum_reduce_scatter_buffer_size
    maximum_inter_ipu_copies_buffer_size maximum_send_recv_cluster_size
    maximum_reduce_many_buffer_size maximum_all_gather_buffer_size
    triangular_solve_expander_block_size cholesky_block_size""",
    0,
  ),
  "optimizations.minimum_remote_tensor_size": 128,
  "optimizations.merge_remote_buffers": (
    MergeRemoteBuffersBehaviour.IF_BENEFICIAL
  ),
}
