"""Screens a Keras config from someone else, before Keras sees it.

Keras imports and calls what a config names, and its safe mode differs between
releases and formats. So each object in a config must be of a kind that is known
only to compute: a layer, an initializer or the like, from Keras or from us.
"""

from __future__ import annotations

import functools
import inspect
import re
import reprlib
import sys
from typing import Any, Iterator

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Config
from ipu_tensorflow_addons.compat import (
  KERAS_3,
  keras_internals,
  pure_functions,
)

MAX_DEPTH = 200  # Of lists and dictionaries. A nested model adds three.
MAX_CALLS = 5000

_KERAS = keras.Model.__module__.partition(".")[0]  # It may be tf_keras.
_OUR_PACKAGE = "ipu_tensorflow_addons."
# The packages of Keras whose classes may load. The layers that run a SavedModel
# or another framework's pickle are elsewhere, and so are feature columns.
_KERAS_PACKAGES = (
  "activations",
  "applications",
  "constraints",
  "dtype_policies",
  "engine",
  "initializers",
  "layers",
  "legacy.layers",
  "losses",
  "metrics",
  "mixed_precision",
  "models",
  "ops",
  "optimizers",
  "premade",
  "quantizers",
  "regularizers",
)
# The class names by which a config spells values that JSON lacks.
_VALUE_CLASSES = (
  "TensorShape",
  "__bytes__",
  "__ellipsis__",
  "__keras_tensor__",
  "__numpy__",
  "__slice__",
  "__tensor__",
  "__tuple__",
)
_TYPE_SPECS = ("TensorSpec", "RaggedTensorSpec", "SparseTensorSpec")
# The modules whose functions a config may name.
_FUNCTION_MODULES = (
  "keras.activations",
  "keras.losses",
  "keras.metrics",
  "keras.ops",
  "keras.ops.image",
  "keras.ops.linalg",
  "keras.ops.nn",
  "keras.ops.numpy",
)
# For an argument that ends in one of these words, Keras 2 looks a string up
# among all the globals of a module.
_LOOKUP_MODULES = {
  "activation": keras.activations,
  "constraint": keras.constraints,
  "regularizer": keras.regularizers,
}


class Unsafe(ValueError):
  """A file names something that is not known to be safe, or is too large."""


def _is_in_safe_package(value: object) -> bool:
  """Returns whether a class or function is ours, or in `_KERAS_PACKAGES`."""
  module = getattr(value, "__module__", None) or ""
  module = re.sub(rf"^{_KERAS}\.(src\.)?", "keras.", module)
  packages = (f"keras.{package}" for package in _KERAS_PACKAGES)
  return module.startswith((_OUR_PACKAGE, *packages))


def _with_subclasses(cls: type[object]) -> Iterator[type]:
  """Yields a class and all of its descendants that have been defined."""
  yield cls
  for subclass in cls.__subclasses__():
    yield from _with_subclasses(subclass)


@functools.lru_cache(maxsize=None)
def _safe_classes() -> dict[str, set[type]]:
  """Returns the classes that may load, by each name that a config may use."""
  bases = [
    keras_internals.Operation,
    keras.constraints.Constraint,
    keras.initializers.Initializer,
    keras.layers.InputSpec,
    keras.losses.Loss,
    keras.metrics.Metric,
    keras.mixed_precision.Policy,
    keras.optimizers.Optimizer,
    keras.optimizers.schedules.LearningRateSchedule,
    keras.regularizers.Regularizer,
  ]
  if hasattr(getattr(keras, "quantizers", None), "QuantizationConfig"):
    bases += [keras.quantizers.QuantizationConfig, keras.quantizers.Quantizer]
  classes = {cls for base in bases for cls in _with_subclasses(base)}
  classes = set(filter(_is_in_safe_package, classes))
  names = [(cls.__name__, cls) for cls in classes]
  names += keras.utils.get_custom_objects().items()
  for module in (keras.initializers, keras.layers, *_LOOKUP_MODULES.values()):
    names += vars(module).items()
  by_name: dict[str, set[type]] = {}
  for name, cls in names:
    if isinstance(cls, type) and cls in classes:
      by_name.setdefault(name, set()).add(cls)
  for old_name in ("BatchNormalizationV1", "BatchNormalizationV2"):
    by_name[old_name] = {keras.layers.BatchNormalization}
  return by_name


def _member(module: object, name: str) -> Any:
  """Returns a member of one of Keras's modules, and imports nothing for it."""
  root, dot, rest = str(module).partition(".")
  if root in ("keras", _KERAS):
    return getattr(sys.modules.get(_KERAS + dot + rest), name, None)
  return None


def _is_safe_function(function: object) -> bool:
  """Returns whether a function only computes, and loads no other object."""
  return (
    inspect.isfunction(function)
    and _is_in_safe_package(function)
    and function.__name__ not in ("deserialize", "get", "serialize")
  )


def _check_function(node: Config) -> None:
  """Refuses a serialized function unless it is one of Keras's that compute."""
  name, module = node.get("config"), node.get("module")
  # Keras gives an activation, a loss or a metric no module, "builtins", or one
  # of its private ones.
  if module in (None, "builtins") or (
    re.search(r"\.(activations|losses|metrics)", str(module))
    and _member(module, str(name))
  ):
    module = next(
      (home for home in _FUNCTION_MODULES[:3] if _member(home, str(name))), None
    )
  if not (
    module in _FUNCTION_MODULES
    and _is_safe_function(_member(module, str(name)))
    and node.get("registered_name") in (None, "function", name)
  ):
    raise Unsafe(f"it names the function {reprlib.repr(name)}")


def _check_class(node: Config) -> None:
  """Refuses a serialized object unless Keras would find a safe class for it."""
  name, module = str(node["class_name"]), node.get("module")
  classes = _safe_classes().get(name, ())
  if not classes:
    raise Unsafe(f"the class {reprlib.repr(name)} is not known to be safe")
  registered_name = node.get("registered_name")
  if keras.utils.get_custom_objects().get(str(registered_name)) in classes:
    return  # Keras then has no use for the module.
  if module is not None and _member(module, name) not in classes:
    raise Unsafe(f"it takes {name} from the module {reprlib.repr(module)}")
  if registered_name not in (None, name):
    raise Unsafe(f"it takes {name} from {reprlib.repr(registered_name)}")


def _is_type_specs_module(node: Config) -> bool:
  """Returns whether a node is a type spec whose `module` really defines it."""
  name, module = node.get("spec_name"), sys.modules.get(str(node.get("module")))
  return (
    node.get("class_name") == "__typespec__"
    and name in _TYPE_SPECS
    and getattr(module, "__dict__", {}).get(name) is getattr(tf, name)
  )


def _check_value(node: Config) -> None:
  """Refuses a plain value that names a module or a registered object.

  It needs neither, but Keras may import what it names all the same.
  """
  module, registered_name = node.get("module"), node.get("registered_name")
  if isinstance(module, str) and not _is_type_specs_module(node):
    raise Unsafe(f"it names the module {reprlib.repr(module)}")
  if isinstance(registered_name, str):
    raise Unsafe(f"it names the object {reprlib.repr(registered_name)}")


def _is_tensor_member(name: object) -> bool:
  """Returns whether an op layer may use this part of a composite tensor."""
  return (
    isinstance(name, str)
    and not name.startswith("_")
    and name not in ("eval", "graph", "numpy", "op")
    and (hasattr(tf.RaggedTensor, name) or hasattr(tf.SparseTensor, name))
  )


def _check_arguments(name: str, config: Config) -> None:
  """Refuses arguments by which a safe class would run code or read files."""
  layer = f"the {name} layer {reprlib.repr(config.get('name'))}"
  function = config.get("function")
  if name == "Lambda":
    # Keras 3 may name a function here, which is checked as any other is.
    if not (KERAS_3 and isinstance(function, dict)):
      raise Unsafe(f"{layer} can hold Python code")
  elif "function" in config and not pure_functions.is_pure_function(function):
    raise Unsafe(f"{layer} calls {reprlib.repr(function)}")
  if any(config.get(key) for key in ("dropout_fn", "residual_fn")):
    raise Unsafe(f"{layer} can hold Python code")
  for key in ("attr_name", "method_name"):
    if key in config and not _is_tensor_member(config[key]):
      raise Unsafe(f"{layer} calls {reprlib.repr(config[key])}")
  if config.get("cls_symbol", "RaggedTensor") != "RaggedTensor":
    raise Unsafe(f"{layer} calls {reprlib.repr(config['cls_symbol'])}")
  if "node_def" in config:
    node_def = config["node_def"]
    operation = str(node_def.get("op")) if isinstance(node_def, dict) else None
    if operation not in pure_functions.pure_operations():
      raise Unsafe(f"{layer} runs the operation {reprlib.repr(operation)}")
  if isinstance(config.get("vocabulary"), str):
    raise Unsafe(f"{layer} reads its vocabulary from a path")
  _check_looked_up_names(layer, config)


def _check_looked_up_names(layer: str, config: Config) -> None:
  """Refuses a string, such as an activation, that names an unsafe global."""
  for key, value in config.items():
    module = _LOOKUP_MODULES.get(key.rpartition("_")[2])
    if module and isinstance(value, str) and value not in _safe_classes():
      found = vars(inspect.getmodule(module.get)).get(value)
      if found is not None and not _is_safe_function(found):
        raise Unsafe(f"{layer} has {reprlib.repr(value)} for `{key}`")


def _check_dictionary(node: Config) -> None:
  """Refuses one dictionary of a config if it is unsafe, whatever it spells.

  The dictionaries inside it get checks of their own.
  """
  name = node.get("class_name", "")
  if "class_name" not in node or name in _VALUE_CLASSES:
    _check_value(node)
  elif name in ("TypeSpec", "__typespec__"):
    _check_value(node)
    spec = node.get("type_spec" if name == "TypeSpec" else "spec_name")
    if str(spec).replace("tf.", "", 1) not in _TYPE_SPECS:
      raise Unsafe(f"it names the type {reprlib.repr(spec)}")
  elif name == "__lambda__":
    raise Unsafe("it holds the Python code of a lambda")
  elif name == "function":
    _check_function(node)
  else:
    _check_class(node)
    if isinstance(node.get("config"), dict):
      _check_arguments(name, node["config"])


def screened(value: Any, hide_unsafe: bool = False, depth: int = 0) -> Any:
  """Returns a copy of a parsed config that Keras can safely load, uncompiled.

  Args:
    value: The config, or a part of it.
    hide_unsafe: Whether to give an unsafe object a class that Keras does not
      know, in place of raising. A SavedModel then uses the layer's graph.
    depth: How many lists and dictionaries hold `value`.

  Raises:
    Unsafe: It names something unsafe, or is nested too deeply.
  """
  if not isinstance(value, (dict, list)):
    return value
  if depth > MAX_DEPTH:
    raise Unsafe(f"its config is nested more than {MAX_DEPTH} deep")
  if isinstance(value, list):
    return [screened(item, hide_unsafe, depth + 1) for item in value]
  copy = {
    key: item
    for key, item in value.items()
    if key not in ("compile_config", "training_config")
  }
  try:
    _check_dictionary(copy)
  except Unsafe:
    if not hide_unsafe:
      raise
    if "class_name" in copy:
      copy["class_name"] = f"Traced{copy['class_name']}"
    copy.pop("module", None)
    copy.pop("registered_name", None)
  return {
    key: screened(item, hide_unsafe, depth + 1) for key, item in copy.items()
  }


def _count_calls(layer: Any) -> int:
  """Returns how many calls a layer's config stands for: 1, unless a model's."""
  config = layer.get("config") if isinstance(layer, dict) else None
  # An old Sequential model's config is the list of its layers.
  sublayers = config.get("layers") if isinstance(config, dict) else config
  if not isinstance(sublayers, list):
    return 1
  return sum(
    _count_calls(sublayer) * max(1, len(sublayer.get("inbound_nodes", ())))
    for sublayer in sublayers
    if isinstance(sublayer, dict) and sublayer.get("class_name") != "InputLayer"
  )


def count_calls(config: Any) -> int:
  """Returns how many calls of layers a screened model makes.

  A small file can describe billions, if each nested model calls the next twice.

  Raises:
    Unsafe: There are more than `MAX_CALLS`.
  """
  count = _count_calls(config)
  if count > MAX_CALLS:
    raise Unsafe(
      f"it makes {count:,} calls of layers, and the limit is {MAX_CALLS:,}"
    )
  return count
