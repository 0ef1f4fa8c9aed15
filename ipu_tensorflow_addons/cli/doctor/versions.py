"""Judges the installed distributions by their metadata, importing none."""

from __future__ import annotations

import shlex
import sys
from importlib import metadata

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from ipu_tensorflow_addons.sdk import limits, stack
from ipu_tensorflow_addons.sdk.stack import installed

COMPANIONS = ("keras", "numpy", "protobuf")

_OLDEST = Version("2.6")


def pip(*arguments: str) -> str:
  return shlex.join([sys.executable, "-m", "pip", *arguments])


def tensorflows() -> dict[str, str]:
  versions = {name: installed(name) for name in stack.TENSORFLOW_DISTRIBUTIONS}
  return {name: version for name, version in versions.items() if version}


def conflict() -> tuple[str, str] | None:
  """Returns what does not fit, and the command that fixes it."""
  found = tensorflows()
  if not found:
    return (
      "TensorFlow is not installed.",
      f"Install your SDK's wheels, or run {pip('install', 'tensorflow')}",
    )
  name, version = next(iter(found.items()))
  if len(set(found.values())) > 1:
    listed = " and ".join(map(" ".join, found.items()))
    return (
      f"{listed} overwrite each other's files.",
      f"{pip('uninstall', '--yes', *found)}, then install only one.",
    )
  if Version(version) < _OLDEST:
    return (
      f"TensorFlow {version} is older than {_OLDEST}.",
      f"Use SDK {limits.OLDEST_SDK} or later or, without IPUs, run "
      + pip("install", "--upgrade", name),
    )
  unmet = {
    companion: needed
    for companion, needed in _needs(name, version).items()
    if not (present := installed(companion))
    or not needed.contains(present, prereleases=True)
  }
  if not unmet:
    return None
  lines = (
    f"TensorFlow {version} needs {companion}{needed}, but there is "
    f"{installed(companion) or 'none'}."
    for companion, needed in unmet.items()
  )
  fix = pip("install", *(f"{key}{needed}" for key, needed in unmet.items()))
  if "keras" in unmet and stack.has_sdk():
    fix = "Install the TensorFlow and Keras wheels of one SDK again."
  return "\n".join(lines), fix


def _needs(name: str, version: str) -> dict[str, SpecifierSet]:
  needs = {companion: SpecifierSet() for companion in COMPANIONS}
  for line in (*(metadata.requires(name) or ()), *limits.undeclared(version)):
    if line.lower().startswith(COMPANIONS):
      needed = Requirement(line)
      applies = not needed.marker or needed.marker.evaluate({"extra": ""})
      if applies and canonicalize_name(needed.name) in needs:
        needs[canonicalize_name(needed.name)] &= needed.specifier
  return needs
