"""The one way to TensorFlow's private names, such as `tf_internals.ag_ctx`.

Each name is imported when it is first used. So a TensorFlow that has lost one
breaks only the feature that needs it, and says which name that is.
"""

from __future__ import annotations

import importlib
from typing import Any

# Where each name is, as `module` or `module:attribute`.
REQUIRED = {
  "ConcreteFunction": "python.eager.function:ConcreteFunction",
  "FunctionDef": "core.framework.function_pb2:FunctionDef",
  "NodeDef": "core.framework.node_def_pb2:NodeDef",
  "RestoredFunction": (
    "python.saved_model.function_deserialization:RestoredFunction"
  ),
  "TensorProto": "core.framework.tensor_pb2:TensorProto",
  "Trackable": "compat.v2.__internal__.tracking:Trackable",
  "WhileBodyFuncGraph": (
    "python.ops.control_flow_v2_func_graphs:WhileBodyFuncGraph"
  ),
  "ag_ctx": "python.autograph.core.ag_ctx",
  "autograph_api": "python.autograph.impl.api",
  "autograph_config": "python.autograph.core.config",
  "backprop": "python.eager.backprop",
  "c_api_util": "python.framework.c_api_util",
  "control_flow_util": "python.ops.control_flow_util",
  "def_function": "python.eager.def_function",
  "device_util": "python.distribute.device_util",
  "dispatch": "python.util.dispatch",
  "eager_context": "python.eager.context",
  "eager_core": "python.eager.core",
  "execute": "python.eager.execute",
  "forwardprop_util": "python.eager.forwardprop_util",
  "gen_nn_ops": "python.ops.gen_nn_ops",
  "gen_resource_variable_ops": "python.ops.gen_resource_variable_ops",
  "get_enclosing_xla_context": (
    "compat.v2.__internal__:get_enclosing_xla_context"
  ),
  "gradients_util": "python.ops.gradients_util",
  "iterator_ops": "python.data.ops.iterator_ops",
  "legacy_rnn_cells": "python.keras.layers.legacy_rnn.rnn_cell_impl",
  "legacy_tf_layers": "python.keras.legacy_tf_layers.base",
  "lift_to_graph": "python.eager.lift_to_graph:lift_to_graph",
  "multi_device_iterator_ops": "python.data.ops.multi_device_iterator_ops",
  "one_device_strategy": "python.distribute.one_device_strategy",
  "op_def_library": "python.framework.op_def_library",
  "op_def_registry": "python.framework.op_def_registry",
  "pywrap_tf_session": "python.client.pywrap_tf_session",
  "pywrap_tfe": "python.pywrap_tfe",
  "resource_variable_ops": "python.ops.resource_variable_ops",
  "save_context": "python.saved_model.save_context",
  "saved_model_load": "python.saved_model.load",
  "saved_model_pb2": "core.protobuf.saved_model_pb2",
  "saved_model_save": "python.saved_model.save",
  "session": "python.client.session",
  "smart_cond": "python.framework.smart_cond",
  "summary_state": "python.ops.summary_ops_v2:_summary_state",
  "tf_export": "python.util.tf_export",
  "tf_logging": "python.platform.tf_logging",
  "trackable_object_graph_pb2": "core.protobuf.trackable_object_graph_pb2",
  "wrap_for_tracking": "compat.v2.__internal__.tracking:wrap",
  "xla": "python.compiler.xla.xla",
  "xla_data_pb2": "compiler.xla.xla_data_pb2",
  "yield_flat_paths": "compat.v2.__internal__.nest:yield_flat_paths",
}

# Only Keras 3 needs these, and TensorFlow 2.6 lacks some of them.
REQUIRED_BY_KERAS_3 = {
  "CheckpointPosition": "python.checkpoint.restore:CheckpointPosition",
  "autotrackable": "python.trackable.autotrackable",
  "checkpoint": "python.checkpoint.checkpoint",
  "data_structures": "python.trackable.data_structures",
  "gen_training_ops": "python.ops.gen_training_ops",
  "maybe_merge_call": (
    "compat.v2.__internal__.distribute.interim:maybe_merge_call"
  ),
  "saved_metadata_pb2": "python.keras.protobuf.saved_metadata_pb2",
  "trackable_base": "python.trackable.base",
}

# Each of these is None if TensorFlow lacks it.
OPTIONAL = {
  "SymbolicTensor": "python.framework.ops:SymbolicTensor",
  "is_onednn_enabled": "python.util._pywrap_util_port:IsMklEnabled",
  "lite": "lite.python.lite",
}

_PLACES = {**REQUIRED, **REQUIRED_BY_KERAS_3, **OPTIONAL}


def __getattr__(name: str) -> Any:
  if name not in _PLACES:
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
  module, _, attribute = f"tensorflow.{_PLACES[name]}".partition(":")
  try:
    value = importlib.import_module(module)
    if attribute:
      value = getattr(value, attribute)
  except (ImportError, AttributeError) as error:
    if name not in OPTIONAL:
      raise ImportError(
        f"ipu_tensorflow_addons needs tensorflow.{_PLACES[name]}, which this "
        "TensorFlow lacks. Upgrade the package, or use an older TensorFlow."
      ) from error
    value = None
  globals()[name] = value
  return value
