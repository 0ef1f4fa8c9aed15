"""Checks profiles and clusters, which anyone may have written.

Each public function takes a value of any type, and returns it in its proper
form or raises `FormatError`.
"""

from __future__ import annotations

import json
import numbers
import reprlib
from collections import abc
from pathlib import Path
from typing import Any, Callable, Collection, Iterator, TypeVar

import numpy as np

from ipu_tensorflow_addons._support import limits
from ipu_tensorflow_addons.planning import formats, ipus

MAX_FILE_BYTES = 64 * 2**20
MAX_LAYERS = 5000
# Parsing takes many times a file's size if it is all brackets or commas.
MAX_FILE_VALUES = 4_000_000
MAX_DEPTH = 100
MAX_NUMBER = 10**12  # So no stage's cycles add up to `costs.INF`.

_Checked = TypeVar("_Checked")


class FormatError(ValueError):
  """A field is malformed. The message names it, and says what it should be."""


class _Field:
  """A value in a file, with the path by which a message names it.

  Its methods return the value if it is of their kind, and raise `FormatError`
  if it is not.
  """

  def __init__(self, value: Any, path: str) -> None:
    self.value = value
    self._path = path

  def require(self, is_valid: bool, expected: str) -> Any:
    """Returns the value, or says that it must be `expected`."""
    if not is_valid:
      found = reprlib.repr(self.value)
      raise FormatError(f"`{self._path}` must be {expected}, but is {found}.")
    return self.value

  def keys(self) -> Collection[str]:
    return self.require(isinstance(self.value, abc.Mapping), "a dictionary")

  def __contains__(self, key: str) -> bool:
    return key in self.keys()

  def __getitem__(self, key: str) -> _Field:
    path = f"{self._path}.{key if str(key).isprintable() else repr(key)}"
    if key not in self:
      alike = [k for k in self.value if str(k).strip().lower() == key.lower()]
      fix = f"Rename {alike[0]!r}." if alike else "Add it."
      raise FormatError(f"`{path}` is missing. {fix}")
    return _Field(self.value[key], path)

  def items(self, least: int, most: int) -> Iterator[_Field]:
    """Yields the items of a list that has from `least` to `most` of them."""
    self.require(isinstance(self.value, (list, tuple, np.ndarray)), "a list")
    if not least <= len(self.value) <= most:
      span = least if least == most else f"from {least} to {most}"
      raise FormatError(
        f"`{self._path}` must have {span} items, but has {len(self.value)}."
      )
    for index, item in enumerate(self.value):
      yield _Field(item, f"{self._path}[{index}]")

  def _is_within(self, least: float, most: float) -> bool:
    is_number = isinstance(self.value, numbers.Real)
    return (
      is_number
      and type(self.value) is not bool
      and (least <= self.value <= most)
    )

  def number(self) -> float:
    is_valid = self._is_within(0, MAX_NUMBER)
    return self.require(is_valid, f"a number from 0 to {MAX_NUMBER:,}")

  def positive(self, most: int = MAX_NUMBER) -> float:
    is_valid = self._is_within(0, most) and self.value > 0
    return self.require(is_valid, f"a number above 0 and at most {most:,}")

  def whole(self, least: int = 0, most: int = MAX_NUMBER) -> int:
    is_valid = self._is_within(least, most) and self.value % 1 == 0
    return int(
      self.require(is_valid, f"a whole number from {least} to {most:,}")
    )

  def whole_or_zero(self, key: str) -> int:
    return self[key].whole() if key in self else 0

  def sizes(self) -> dict[str, int]:
    return {name: self[name].whole() for name in self.keys()}

  def text(self) -> str:
    is_valid = isinstance(self.value, str) and self.value.isprintable()
    return self.require(is_valid, "one line of text")

  def choice(self, *choices: str) -> str:
    name = self.value.lower() if isinstance(self.value, str) else None
    self.require(name in choices, f"one of {', '.join(choices)}")
    return str(name)

  def require_known_version(self) -> None:
    if "version" in self and self["version"].whole(1) > formats.VERSION:
      raise FormatError(
        f"`{self._path}.version` is {self.value['version']}, and this release "
        f"reads up to {formats.VERSION}. Upgrade ipu_tensorflow_addons."
      )


def _layer(field: _Field) -> formats.LayerInfo:
  cycle, memory = field["cycle"], field["memory"]
  return {
    "cycle": {
      "forward": cycle["forward"].whole(),
      "backward": cycle.whole_or_zero("backward"),
    },
    "memory": {
      "shared": memory["shared"].sizes(),
      "exclusive": memory["exclusive"].sizes(),
      "inputs": memory["inputs"].whole(),
      "outputs": memory["outputs"].whole(),
      "curActivation": memory.whole_or_zero("curActivation"),
      "maxTemporary": memory["maxTemporary"].whole(),
      "curCarryOver": memory["curCarryOver"].whole(),
    },
  }


def _groups(field: _Field, count: int) -> list[list[int]]:
  """Returns lists of indices, each of one of `count` calls."""
  return [
    [index.whole(0, count - 1) for index in group.items(1, count)]
    for group in field.items(0, MAX_NUMBER)
  ]


def profile(value: Any) -> formats.ModelInfo:
  """Returns a copy of a profile, with plain integers and no field left out."""
  field = _Field(value, "profile")
  field.require_known_version()
  if "class_name" in field:
    raise FormatError("this is a Keras config. Give what `model.save` writes.")
  names = [name.text() for name in field["layerName"].items(1, MAX_LAYERS)]
  count = len(names)
  checked: formats.ModelInfo = {
    **value,  # type: ignore[typeddict-item]
    "layerName": names,
    "layerInfo": list(map(_layer, field["layerInfo"].items(count, count))),
  }
  if "layerType" in field:
    for kind in field["layerType"].items(count, count):
      kind.require(isinstance(kind.value, str), "text")
  if "tiedLayers" in field:
    checked["tiedLayers"] = _groups(field["tiedLayers"], count)
  if "maskedLayers" in field:
    checked["maskedLayers"] = _groups(field["maskedLayers"], count)
  if "source" in field:
    checked["source"] = field["source"].choice(
      formats.ESTIMATED, formats.MEASURED
    )
  if "ipu" in field:
    checked["ipu"] = field["ipu"].choice(*ipus.IPUS)
  if "batchSize" in field:
    checked["batchSize"] = field["batchSize"].whole(1)
  if "notes" in field:
    checked["notes"] = [n.text() for n in field["notes"].items(0, MAX_LAYERS)]
  return checked


def cluster(value: object) -> formats.IPUClusterInfo:
  """Returns a copy of a cluster, with only the fields that the search uses."""
  field = _Field(value, "cluster")
  field.require_known_version()
  return {
    "clock": field["clock"].positive(),
    "memory": field["memory"].positive(),
    "connection": [
      {
        "recvGBps": link["recvGBps"].positive(),
        "recvIdleCycle": link["recvIdleCycle"].number(),
        "sendGBps": link["sendGBps"].positive(),
        "sendIdleCycle": link["sendIdleCycle"].number(),
      }
      for link in field["connection"].items(1, ipus.MAX_COUNT)
    ],
  }


def memory_proportion(config: object) -> float:
  """Returns the share of an IPU's memory that a config lets a stage use."""
  return _Field(config, "config")["memoryProportion"].positive(1)


def ipu(value: object) -> str:
  """Returns the name of a kind of IPU, in lower case."""
  return _Field(value, "ipu").choice(*ipus.IPUS)


def configured_ipu(config: object) -> str:
  """Returns the kind of IPU that a config names, or the default one."""
  field = _Field(config, "config")
  return field["ipu"].choice(*ipus.IPUS) if "ipu" in field else ipus.DEFAULT


def batch_size(value: object) -> int:
  """Returns a batch size, as a positive integer."""
  return _Field(value, "batch_size").whole(1)


def ipu_count(value: object) -> int:
  """Returns a number of IPUs, as a positive integer."""
  return _Field(value, "ipu_count").whole(1, ipus.MAX_COUNT)


def require_keys(value: object, name: str, *keys: str) -> None:
  """Raises FormatError unless a dictionary has all of these keys."""
  for key in keys:
    _Field(value, name)[key]


def partition(
  value: object, layers: int, stages: int | None = None
) -> list[int]:
  """Returns the cuts of a partition, which must rise from 0 to `layers`."""
  field = _Field(value, "partition")
  least, most = (stages + 1, stages + 1) if stages else (2, layers + 1)
  cuts = [cut.whole() for cut in field.items(least, most)]
  field.require(
    cuts == sorted({0, *cuts, layers}) and cuts[-1] == layers,
    f"a list that rises from 0 to the number of layer calls, {layers}",
  )
  return cuts


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
  """Makes a JSON object's dictionary, and refuses a key that comes twice."""
  result = {}
  for key, value in pairs:
    if key in result:
      raise FormatError(f"a dictionary has {key!r} twice. Remove one.")
    result[key] = value
  return result


def _require_shallow(value: Any) -> None:
  level = [value]
  for _ in range(MAX_DEPTH):
    level = [
      item
      for parent in level
      if isinstance(parent, (dict, list))
      for item in (parent.values() if isinstance(parent, dict) else parent)
    ]
  if level:
    raise FormatError(f"values are nested more than {MAX_DEPTH} deep.")


def read(path: Path, check: Callable[[Any], _Checked]) -> _Checked:
  """Reads a JSON file, and passes it through `profile` or `cluster`."""
  try:
    content = limits.read_bytes(path, MAX_FILE_BYTES)
  except limits.Refused as error:
    raise FormatError(str(error)) from None
  if sum(map(content.count, b",[{")) > MAX_FILE_VALUES:
    raise FormatError(f"{path} is over the limit, {MAX_FILE_VALUES:,} values.")
  try:
    value = json.loads(content, object_pairs_hook=_without_repeats)
    _require_shallow(value)
    return check(value)
  except FormatError as error:
    raise FormatError(f"In {path}, {error}") from None
  except (ValueError, RecursionError) as error:
    raise FormatError(
      f"{path} is not JSON ({error}). Correct it, and save it as UTF-8."
    ) from None
