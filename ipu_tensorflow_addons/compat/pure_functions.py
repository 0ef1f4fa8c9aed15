"""Lists the parts of TensorFlow that only compute, which a file may name.

An op layer's config names a function, and a SavedModel names operations.
TensorFlow also has functions and operations that write files, open sockets or
call Python, so anything outside the modules listed here counts as unsafe.
"""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable

from ipu_tensorflow_addons.compat import tf_internals

_OPS = "tensorflow.python.ops."

# Each family's functions are in `NAME`, and its operations in `gen_NAME`.
_FAMILIES = (
  "array_ops",
  "array_ops_stack",
  "audio_ops",
  "bincount_ops",
  "bitwise_ops",
  "candidate_sampling_ops",
  "check_ops",
  "clip_ops",
  "clustering_ops",
  "composite_tensor_ops",
  "confusion_matrix",
  "count_ops",
  "ctc_ops",
  "embedding_ops",
  "histogram_ops",
  "image_ops",
  "image_ops_impl",
  "linalg",
  "linalg_ops",
  "manip_ops",
  "math_ops",
  "nn_impl",
  "nn_impl_distribute",
  "nn_ops",
  "numerics",
  "parsing_ops",
  "ragged",
  "ragged_array_ops",
  "ragged_conversion_ops",
  "ragged_math_ops",
  "random_crop_ops",
  "random_index_shuffle_ops",
  "random_ops",
  "set_ops",
  "sets_impl",
  "shape_util",
  "signal",
  "sort_ops",
  "sparse_ops",
  "special_math_ops",
  "spectral_ops",
  "stateless_random_ops",
  "stateless_random_ops_v2",
  "string_ops",
  "tensor_getitem_override",
  "tensor_math_operator_overrides",
  "uniform_quant_ops",
)
# These can read a file, although the rest of their families cannot.
_EXCEPTIONS = (
  "FixedUnigramCandidateSampler",
  "ImmutableConst",
  "fixed_unigram_candidate_sampler",
  "immutable_const",
)
_OTHER_FUNCTIONS = ("convert_to_tensor", "dynamic_partition", "dynamic_stitch")
# Keras 2 makes op layers of the functions here that take part in dispatch.
_KERAS_MODULES = ("activations", "backend", "losses", "metrics")

# What a graph needs besides arithmetic: variables, loops, calls and tables.
_GRAPH_FAMILIES = (
  "cudnn_rnn_ops",
  "list_ops",
  "map_ops",
  "resource_variable_ops",
  "rnn_ops",
  "state_ops",
  "stateful_random_ops",
)
_GRAPH_OPERATIONS = (
  "AnonymousHashTable",
  "AnonymousMutableDenseHashTable",
  "AnonymousMutableHashTable",
  "AnonymousMutableHashTableOfTensors",
  "Assert",
  "Case",
  "DeviceIndex",
  "DynamicPartition",
  "DynamicStitch",
  "FakeParam",
  "For",
  "HashTableV2",
  "If",
  "InitializeTableV2",
  "IteratorGetNext",  # In a layer's `adapt`. Nothing here makes an iterator.
  "LookupTableExportV2",
  "LookupTableFindV2",
  "LookupTableImportV2",
  "LookupTableInsertV2",
  "LookupTableRemoveV2",
  "LookupTableSizeV2",
  "MutableDenseHashTableV2",
  "MutableHashTableOfTensorsV2",
  "MutableHashTableV2",
  "NoOp",
  "OptionalFromValue",
  "OptionalGetValue",
  "OptionalHasValue",
  "OptionalNone",
  "ParallelDynamicStitch",
  "PartitionedCall",
  "StatefulPartitionedCall",
  "StatelessCase",
  "StatelessIf",
  "StatelessWhile",
  "ToBool",
  "While",
  "XlaOptimizationBarrier",
)


def _is_keras_arithmetic(name: str, function: Callable[..., Any]) -> bool:
  """Returns whether a function is one such as `keras.backend.sum`."""
  parts = name.split(".")
  if len(parts) != 3:
    return False
  package, module, member = parts
  takes_part_in_dispatch = hasattr(function, "_tf_dispatchers") or hasattr(
    function, "_tf_fallback_dispatchers"
  )
  return (
    package in ("keras", "tf_keras")
    and module in _KERAS_MODULES
    and member not in ("deserialize", "get", "print_tensor", "serialize")
    and takes_part_in_dispatch
  )


def is_pure_function(name: object) -> bool:
  """Returns whether `tf.NAME`, such as `math.add`, is known only to compute."""
  if not isinstance(name, str):
    return False
  function = tf_internals.tf_export.get_symbol_from_name(name)
  if not callable(function) or isinstance(function, type):
    return False
  if name in _OTHER_FUNCTIONS or _is_keras_arithmetic(name, function):
    return True
  module = getattr(function, "__module__", "")
  family = module[len(_OPS) :].split(".")[0]
  return (
    module.startswith(_OPS)
    and family.replace("gen_", "", 1) in _FAMILIES
    and name.split(".")[-1] not in _EXCEPTIONS
  )


@functools.lru_cache(maxsize=None)
def pure_operations() -> frozenset[str]:
  """Returns the types of graph operation that touch nothing outside a graph."""
  names = set(_GRAPH_OPERATIONS)
  for family in (*_FAMILIES, *_GRAPH_FAMILIES):
    members = dir(sys.modules.get(f"{_OPS}gen_{family}"))
    names.update(name for name in members if name[0].isupper())
  return frozenset(names.difference(_EXCEPTIONS))
