"""The one table of the SDK's public names, and what the model does with each.

The stand-ins for refused names are made from it, a test holds the rest to it,
and docs/ipu_names.md is generated from it. It needs no TensorFlow.
"""

from __future__ import annotations

from typing import NamedTuple


class Modelled(NamedTuple):
  """The model computes and refuses what an IPU would."""

  note: str = ""


class NoEffect(NamedTuple):
  """The model accepts it, and it changes nothing."""

  reason: str


class Refused(NamedTuple):
  """It can be imported, and raises NotImplementedError when it is used.

  Attributes:
    feature: What it needs, to follow "The IPU model does not model".
    instead: What the user can do.
  """

  feature: str
  instead: str


class Row(NamedTuple):
  """Some names of one module.

  Attributes:
    paths: Each full name of the module, or of one that has the same objects.
    names: The names. If there are none, the row is for all that it has.
    status: What the model does with them.
  """

  paths: tuple[str, ...]
  names: tuple[str, ...]
  status: Modelled | NoEffect | Refused


IPU = "tensorflow.python.ipu"

_MODELLED = Modelled()
_LAYOUT = NoEffect("It steers only Poplar's use of tiles and memory.")

_AHEAD_OF_TIME = Refused(
  "Poplar's compiled executables",
  "Save the function with tf.saved_model.save, and load that on a host.",
)
WITHOUT_ESTIMATORS = Refused(
  "tf.estimator on a TensorFlow without it",
  "Use TensorFlow 2.15 or earlier, or run the model's function with "
  "ipu_compiler.compile and ipu.loops.",
)
ESTIMATORS = Modelled(
  "Refused after TensorFlow 2.15, which has no `tf.estimator`."
)
_POPEF = Refused(
  "PopEF, Graphcore's file format", "Write the data with NumPy or tf.data."
)
_WORKERS = Refused(
  "TensorFlow's clusters of workers",
  "Use PopDistStrategy, with `ipu-addons run --instances`.",
)
_REPORTS = Refused(
  "Poplar's reports of cycles and memory",
  "Leave out that check, or estimate memory with `ipu-addons plan`.",
)


def _row(paths: str, names: str, status: Modelled | NoEffect | Refused) -> Row:
  """Makes a row from words. A path that starts with a dot is within `ipu`."""
  full = [
    IPU + x.rstrip(".") if x.startswith(".") else x for x in paths.split()
  ]
  return Row(tuple(full), tuple(names.split()), status)


def _op(
  module: str, names: str, status: Modelled | NoEffect | Refused = _MODELLED
) -> Row:
  return _row(f".ops.{module} .{module}", names, status)


def _optimizer(module: str, names: str) -> Row:
  return _row(f".optimizers.{module} .{module} .optimizers", names, _MODELLED)


def _extension(module: str, names: str) -> Row:
  package = "keras.ipu.extensions"
  return _row(f"{package}.{module} {package} keras.ipu", names, _MODELLED)


def _scaling(module: str, names: str, note: str = "") -> Row:
  package = "keras.ipu.optimizers"
  return _row(f"{package}.{module} {package} keras.ipu", names, Modelled(note))


TABLE = (
  # Configuration.
  _row(
    ".config .utils",
    "DeviceConnectionType IPUConfig configure_ipu_system get_ipu_config",
    _MODELLED,
  ),
  _row(
    ".config", "StochasticRoundingBehaviour reset_ipu_configuration", _MODELLED
  ),
  _row(
    ".config .utils",
    """ExecutionProfileType MergeRemoteBuffersBehaviour SchedulingAlgorithm
    SelectionOrder""",
    NoEffect("Its options steer only Poplar's compiler."),
  ),
  _row(
    ".utils",
    """SyntheticDataCategory get_num_of_ipus_in_device reset_ipu_seed
    running_on_ipu_model use_synthetic_data_for""",
    _MODELLED,
  ),
  _row(
    ".utils",
    "move_variable_initialization_to_cpu",
    NoEffect("Everything is on the CPU already."),
  ),
  _row(".utils", "export_dataset_to_file export_inputs_to_file", _POPEF),
  # Programs.
  _row(".ipu_compiler", "compile", _MODELLED),
  _row(".ipu_strategy", "IPUStrategy IPUStrategyV1", _MODELLED),
  _row(".loops", "repeat while_loop", _MODELLED),
  _row(
    ".scopes",
    """frontend_attribute ipu_jit_scope ipu_scope ipu_shard
    outside_compilation_scope stochastic_rounding""",
    _MODELLED,
  ),
  _row(
    ".scopes", "partials_type", NoEffect("Partial sums are always float32.")
  ),
  _row(
    ".sharding",
    """dependencies enable_sharded_gradient_tape get_shard_from_colocation
    get_sharding has_attr propagate_sharding""",
    _MODELLED,
  ),
  # Data.
  _row(
    ".ipu_infeed_queue",
    "IPUInfeedQueue IPUIterator IPUOwnedIterator",
    _MODELLED,
  ),
  _row(
    ".ipu_outfeed_queue",
    """IPUOutfeedMode IPUOutfeedQueue IPUOutfeedQueueIterator
    ScopedIPUOutfeedQueue""",
    _MODELLED,
  ),
  _row(".data.ops.dataset_ops", "BufferDataset", _MODELLED),
  _row(".dataset_benchmark", "dataset_benchmark infeed_benchmark", _MODELLED),
  # Optimizers.
  _row(
    ".gradient_accumulation .optimizers",
    "GradientAccumulationReductionMethod",
    _MODELLED,
  ),
  _optimizer("cross_replica_optimizer", "CrossReplicaOptimizer"),
  _optimizer(
    "gradient_accumulation_optimizer",
    """CrossReplicaGradientAccumulationOptimizer
    CrossReplicaGradientAccumulationOptimizerV2 GradientAccumulationOptimizer
    GradientAccumulationOptimizerV2""",
  ),
  _optimizer("ipu_optimizer", "IpuOptimizer"),
  _optimizer("map_gradient_optimizer", "MapGradientOptimizer"),
  _optimizer("sharded_optimizer", "ShardedOptimizer"),
  # Operations.
  _op("all_to_all_op", "all_gather all_to_all"),
  _op("control_flow_ops", "barrier"),
  _op("cross_replica_ops", "cross_replica_mean cross_replica_sum"),
  _op(
    "cross_replica_ops",
    "assume_equal_across_replicas",
    Modelled("An identity with no gradient. It checks nothing."),
  ),
  _op("custom_ops", "codelet_expression_op"),
  _row(".vertex_edsl", "constant", _MODELLED),
  _op(
    "custom_ops",
    "cpu_user_operation precompiled_user_op",
    Modelled("They call a stand-in that you write in Python."),
  ),
  _op(
    "embedding_ops",
    """HostEmbedding HostEmbeddingOptimizerSpec HostEmbeddingSGDGAOptimizerSpec
    create_host_embedding embedding_lookup""",
  ),
  _op(
    "f8_ops",
    """Format QuarterTensor convert_from_f8 convert_to_f8 create_metadata
    f8_conv_1d f8_conv_2d f8_conv_3d f8_matmul""",
  ),
  _row(".ops.functional_ops .functional_ops .", "outlined_function", _MODELLED),
  _op("image_ops", "normalise_image"),
  _op("internal_ops", "fifo get_current_iteration_counter print_tensor"),
  _op("internal_ops", "remap remap_deduce", _LAYOUT),
  _op("math_ops", "segment_sum serialized_matmul"),
  _op(
    "nn_ops",
    """ctc_beam_search_decoder ctc_beam_search_decoder_with_log_probs
    ctc_loss_v2 ctc_loss_with_log_probs gelu hard_sigmoid multi_conv nce_loss
    sampled_softmax_loss softmax swish""",
  ),
  _op("normalization_ops", "group_norm instance_norm layer_norm"),
  _op("op_util", "accumulate_gradients get_activation_name"),
  _op(
    "pipelining_ops",
    "OptimizerFunctionOutput PipelineSchedule RecomputationMode pipeline",
  ),
  _op(
    "pipelining_ops", "PipelineStageOptions recomputation_checkpoint", _LAYOUT
  ),
  _op("rand_ops", "dropout"),
  _op("reduce_scatter_op", "reduce_scatter"),
  _op("replication_ops", "replication_index"),
  _op(
    "slicing_ops", "sequence_slice sequence_slice_pack sequence_slice_unpack"
  ),
  _op(
    "statistics_ops",
    "fixed_width_bins histogram histogram_normalize histogram_update",
  ),
  _op("within_replica_ops", "all_gather all_reduce reduce_scatter"),
  # Tests.
  _row(
    ".test_utils",
    """add_hw_ci_connection_options get_ci_num_ipus has_ci_ipus
    skip_if_not_enough_ipus skip_on_hw skip_with_asan test_may_use_ipus_or_model
    test_uses_ipus""",
    _MODELLED,
  ),
  _row(".test_utils .test_utils.report_helper", "ReportHelper", _REPORTS),
  _row("pva", "", _REPORTS),
  # Applications.
  _op("application_compile_op", "", _AHEAD_OF_TIME),
  _op("embedded_runtime", "", _AHEAD_OF_TIME),
  _op("grad_util_ops", "capture_upstream_gradients", _MODELLED),
  _row(
    ".eager.backprop",
    "GradientCaptureContext GradientCaptureTape num_gradient_collection_tapes",
    _MODELLED,
  ),
  _row(
    ".serving",
    "export_keras export_pipeline export_single_step",
    Modelled("They write an ordinary SavedModel."),
  ),
  _row(".ipu_estimator", "IPUEstimator IPUEstimatorSpec", ESTIMATORS),
  _row(
    ".ipu_pipeline_estimator",
    "IPUPipelineEstimator IPUPipelineEstimatorSpec",
    ESTIMATORS,
  ),
  _row(".ipu_run_config", "IPURunConfig RunConfig", ESTIMATORS),
  _row(".ipu_session_run_hooks", "IPULoggingTensorHook", _MODELLED),
  _row(
    ".distributed.host_collective_ops .distributed",
    "allgather allreduce broadcast",
    _MODELLED,
  ),
  _row(
    ".distributed.popdist_strategy .horovod.popdist_strategy",
    "IPUMirroredVariable IPUSyncOnReadVariable PopDistStrategy",
    _MODELLED,
  ),
  _row(
    ".horovod",
    "allgather allreduce broadcast init local_rank local_size rank shutdown "
    "size",
    Modelled("Only SDKs before 3.1 had it."),
  ),
  _row(".ipu_multi_worker_strategy", "", _WORKERS),
  _row(
    "popdist",
    """execute_on_instances finalizeBackend getDeviceId getInstanceIndex
    getLocalInstanceIndex getNumInstances getNumIpusPerReplica
    getNumLocalReplicas getNumTotalReplicas getReplicaIndexOffset init
    isBackendInitialized isPopdistEnvSet isUniformReplicasPerInstance
    synchronize""",
    _MODELLED,
  ),
  _row("popdist.tensorflow", "set_ipu_config", _MODELLED),
  # IPU Keras.
  _extension(
    "pipeline_stage_assignment",
    """FunctionalLayerPipelineStageAssignment
    FunctionalNestedModelPipelineStageAssignment
    ModelLayerPipelineStageAssignment NestedModelPipelineStageAssignment
    PipelineStage SequentialLayerPipelineStageAssignment
    SequentialNestedModelPipelineStageAssignment""",
  ),
  _extension("extensions_base", "ReplicatedMetricReductionMethod"),
  _row("keras.ipu.extensions.extensions_base", "KerasExtensionBase", _MODELLED),
  _extension("functional_extensions", "FunctionalExtension"),
  _extension("model_extensions", "ModelExtension"),
  _extension("sequential_extensions", "SequentialExtension"),
  _row(
    "keras.ipu.optimizers.gradient_accumulation_optimizer keras.ipu.optimizers",
    "GradientAccumulationOptimizer",
    _MODELLED,
  ),
  _row(
    "keras.ipu.optimizers.optimizer_v2_wrapper",
    "_OptimizerV2Wrapper",
    _MODELLED,
  ),
  _scaling("als_optimizer", "ALSGradientAccumulationOptimizer ALSOptimizer"),
  _row("keras.ipu.optimizers.als_optimizer", "ALSDefaults", _MODELLED),
  _scaling(
    "adam", "ALSOptimizerAdam", "It takes the step that the SDK intends."
  ),
  _scaling(
    "gradient_descent",
    "ALSOptimizerSGD",
    "It takes the step that the SDK intends.",
  ),
  _scaling(
    "rmsprop", "ALSOptimizerRMSProp", "It takes the step that the SDK intends."
  ),
  _row(
    "keras.ipu.layers.capture_upstream_gradients keras.ipu.layers",
    "CaptureActivationGradients CaptureUpstreamGradients",
    _MODELLED,
  ),
)
