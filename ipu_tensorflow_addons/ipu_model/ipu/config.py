"""`ipu.config`: the configuration of the IPU system, and its checks."""

from __future__ import annotations

import copy
import difflib
import enum
import json
import types
import warnings
from typing import Any, Mapping

import tensorflow as tf

from ipu_tensorflow_addons.ipu_model.ipu import _options
from ipu_tensorflow_addons.ipu_model.ipu._options import (
  DeviceConnectionType,
  ExecutionProfileType,
  MergeRemoteBuffersBehaviour,
  SchedulingAlgorithm,
  SelectionOrder,
  StochasticRoundingBehaviour,
)
from ipu_tensorflow_addons.ipu_model.runtime import attachment, system
from ipu_tensorflow_addons.sdk import flags, instances

__all__ = [
  "DeviceConnectionType",
  "ExecutionProfileType",
  "IPUConfig",
  "MergeRemoteBuffersBehaviour",
  "SchedulingAlgorithm",
  "SelectionOrder",
  "StochasticRoundingBehaviour",
  "configure_ipu_system",
  "get_ipu_config",
  "reset_ipu_configuration",
]

_VERSIONS = ("ipu1", "ipu2", "ipu21")


class _UnknownOptionError(ValueError, AttributeError):
  """The SDK's ValueError, in a form that `hasattr` understands."""


class _Category:
  """A view of the options whose dotted names start with a prefix.

  All of a configuration's categories share its one flat dictionary of values.
  """

  def __init__(self, values: dict[str, Any], prefix: str) -> None:
    # Plain assignment would take these for options.
    vars(self).update(_values=values, _prefix=prefix)

  def __dir__(self) -> list[str]:
    keys = [key for key in self._values if key.startswith(self._prefix)]
    return sorted({key[len(self._prefix) :].partition(".")[0] for key in keys})

  def __getattr__(self, name: str) -> Any:
    if name.startswith("_"):
      raise AttributeError(name)
    key = self._key(name)
    if key in self._values:
      return self._values[key]
    return _Category(self._values, f"{key}.")

  def __setattr__(self, name: str, value: Any) -> None:
    key = self._key(name)
    if key not in self._values:
      raise Exception(f"'{key}' is a category. Set the options inside it.")
    _check_type(key, value)
    if key in _options.DEPRECATED and value != _options.DEFAULTS[key]:
      warnings.warn(f"'{key}' is deprecated.", stacklevel=2)
    self._values[key] = value

  def get_attribute_metadata(self, attr: str) -> types.SimpleNamespace:
    """Returns an option's `name`, `type`, `default` and `deprecated`."""
    key = self._key(attr)
    default = _options.DEFAULTS.get(key)
    return types.SimpleNamespace(
      name=key,
      type=type(default).__name__,
      default=copy.copy(default),
      deprecated=key in _options.DEPRECATED,
    )

  def _key(self, name: str) -> str:
    """Returns the full name of an option or a category, which must exist."""
    key = self._prefix + name
    is_category = any(known.startswith(f"{key}.") for known in self._values)
    if key in self._values or is_category:
      return key
    matches = difflib.get_close_matches(name, dir(self), n=1)
    hint = f" Did you mean '{matches[0]}'?" if matches else ""
    raise _UnknownOptionError(
      f"'{key}' is not a valid attribute of IPUConfig.{hint}"
    )


class IPUConfig(_Category):
  """The options of the IPU system. They take effect when they are applied."""

  def __init__(self) -> None:
    super().__init__(copy.deepcopy(_options.DEFAULTS), prefix="")

  def to_dict(self) -> dict[str, Any]:
    """Returns every option by its dotted name, with enums as their values."""
    return {
      key: value.value if isinstance(value, enum.Enum) else copy.deepcopy(value)
      for key, value in self._values.items()
    }

  def from_dict(self, dct: Mapping[str, Any]) -> None:
    """Sets some or all of the options, in the form that `to_dict` gives."""
    for key, value in dct.items():
      default = _options.DEFAULTS.get(key)
      if isinstance(default, enum.Enum):
        value = type(default)(value)
      setattr(self, key, value)

  def to_json(self) -> str:
    return json.dumps(self.to_dict())

  def from_json(self, json_cfg: str) -> None:
    self.from_dict(json.loads(json_cfg))

  def configure_ipu_system(self, device: str = "cpu") -> None:
    """Checks this configuration, and puts it in force."""
    configure_ipu_system(self, device)


def configure_ipu_system(
  config: IPUConfig, device: str = "cpu", reset_configuration: bool = True
) -> None:
  """Checks a configuration, and puts a copy of it in force.

  Args:
    config: The configuration. Its selections of IPUs are turned into lists.
    device: It has no effect.
    reset_configuration: Whether another one that is in force may be replaced.
  """
  if not isinstance(config, IPUConfig):
    raise TypeError(f"`config` must be an IPUConfig, but is {config!r}.")
  for name in _options.SELECTIONS:
    value = getattr(config, name)
    setattr(config, name, [value] if isinstance(value, int) else list(value))
  flags.from_environment()  # It raises if TF_POPLAR_FLAGS is not valid.
  _check_options(config)
  _check_selection(config)

  earlier = system.state.config
  if earlier and earlier.to_dict() == config.to_dict():
    return
  if earlier:
    if not reset_configuration:
      raise tf.errors.FailedPreconditionError(
        None, None, "The IPU system has another configuration. Reset it first."
      )
    warnings.warn("Resetting the earlier IPU configuration.", stacklevel=2)
  reset_ipu_configuration()
  if system.state.on_pod:
    system.state.attachment = attachment.Attachment(config)
  system.state.config = copy.deepcopy(config)
  system.state.options = config.to_dict()


def reset_ipu_configuration() -> None:
  """Drops the configuration in force, and frees any IPUs that it holds."""
  if system.state.attachment:
    system.state.attachment.detach()
  system.state.config = system.state.attachment = None
  system.state.options = {}
  system.state.reseed(None)


def get_ipu_config(session: object = None) -> list[IPUConfig]:
  """Returns a copy of the configuration in force for each of its devices."""
  config = system.state.config
  if config is None:
    raise RuntimeError("No IPU devices configured. Call configure_ipu_system.")
  return [copy.deepcopy(config) for _ in system.device_sizes()]


def _check_type(key: str, value: object) -> None:
  """Raises a TypeError unless `value` has exactly the type of its option."""
  if key in _options.SELECTIONS:
    entries = value if isinstance(value, (list, tuple)) else [value]
    is_valid = all(type(entry) is int for entry in entries)
    expected = "int, or a list of int"
  else:
    default_type = type(_options.DEFAULTS[key])
    is_valid = type(value) is default_type
    expected = default_type.__name__
  if not is_valid:
    raise TypeError(f"'{key}' must be of type {expected}, but is {value!r}.")


def _check_options(config: IPUConfig) -> None:
  """Refuses options that contradict one another, as the SDK does."""
  connection, io_tiles = config.device_connection, config.io_tiles
  group_size = (
    config.norms.experimental.distributed_batch_norm_replica_group_size
  )
  # A process that attaches to IPUs can ask them for their version.
  attaches = connection.type.name in ("ALWAYS", "ON_DEMAND")
  is_detected = attaches and not connection.version
  if connection.version not in _VERSIONS and not is_detected:
    raise ValueError(
      f"With {connection.type.name}, device_connection.version must be one of "
      f"{_VERSIONS}, but it is {connection.version!r}."
    )
  if io_tiles.place_ops_on_io_tiles and not io_tiles.num_io_tiles:
    raise ValueError("place_ops_on_io_tiles needs num_io_tiles to be above 0.")
  if group_size < 1 or (group_size > 1 and io_tiles.num_io_tiles):
    raise ValueError(
      "distributed_batch_norm_replica_group_size must be at least 1, and "
      f"exactly 1 with I/O tiles, but it is {group_size}."
    )
  processes = config.experimental.multi_replica_distribution.process_count
  if processes > 1 and processes != instances.current().size:
    raise ValueError(
      f"multi_replica_distribution.process_count is {processes}, but this run "
      f"has {instances.current().size} instances. Start it with `ipu-addons "
      f"run --instances {processes}`."
    )
  behaviour = config.floating_point_behaviour
  is_set = behaviour.esr != StochasticRoundingBehaviour.OFF or any(
    getattr(behaviour, name)
    for name in ("inv", "div0", "oflo", "nanoo", "set_all")
  )
  if is_set and flags.use_ipu_model():
    warnings.warn(
      "floating_point_behaviour is not supported on IPU_MODEL, and is ignored.",
      stacklevel=2,
    )


def _check_selection(config: IPUConfig) -> None:
  """Refuses a selection of IPUs that the modelled system cannot have."""
  counts, ids = config.auto_select_ipus, config.select_ipus
  if counts and ids:
    raise Exception("Only one of auto_select_ipus and select_ipus can be set.")
  if len(set(ids)) < len(ids):
    raise ValueError(f"The ids in select_ipus must be unique, but are {ids}.")
  if ids and not system.state.on_pod:
    raise Exception(
      "The IPU Model does not take select_ipus. Use auto_select_ipus."
    )
  available = system.state.available_ipus
  are_too_many = available and sum(counts) > available
  if are_too_many or not all(map(_is_power_of_two, counts)):
    limit = f", and there are {available} IPUs in all" if available else ""
    raise tf.errors.FailedPreconditionError(
      None,
      None,
      f"Unsupported number of IPUs requested: auto_select_ipus is {counts}. "
      f"A device has 1, 2, 4, 8 or another power of two{limit}.",
    )


def _is_power_of_two(number: int) -> bool:
  return number > 0 and number & (number - 1) == 0
