"""Judges the installed distributions by their metadata, importing none."""

from __future__ import annotations

import shlex
import sys
from importlib import metadata
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from ipu_tensorflow_addons.sdk import stack, versions

# The libraries whose versions must suit TensorFlow's.
COMPANIONS = ("keras", "numpy", "protobuf")


class Conflict(NamedTuple):
  """What does not fit among the installed versions, and how to fix it."""

  detail: str
  fix: str


def pip_command(*arguments: str) -> str:
  """Returns a shell command that runs this Python's pip."""
  return shlex.join([sys.executable, "-m", "pip", *arguments])


def tensorflows() -> dict[str, str]:
  """Returns the version of each installed distribution of TensorFlow."""
  return {
    name: version
    for name in stack.TENSORFLOW_DISTRIBUTIONS
    if (version := stack.installed(name))
  }


def find_conflict() -> Conflict | None:
  """Returns the first fault in the versions of TensorFlow and its libraries."""
  found = tensorflows()
  if not found:
    install = pip_command("install", "tensorflow")
    return Conflict(
      "TensorFlow is not installed.",
      f"Install your SDK's wheels, or run {install}",
    )
  if len(set(found.values())) > 1:
    listed = " and ".join(f"{name} {found[name]}" for name in found)
    return Conflict(
      f"{listed} overwrite each other's files.",
      f"{pip_command('uninstall', '--yes', *found)}, then install only one.",
    )
  name, version = next(iter(found.items()))
  if Version(version) < versions.OLDEST_TENSORFLOW:
    upgrade = pip_command("install", "--upgrade", name)
    return Conflict(
      f"TensorFlow {version} is older than {versions.OLDEST_TENSORFLOW}.",
      f"Use SDK {versions.OLDEST_SDK} or later or, without IPUs, run {upgrade}",
    )
  return _conflict_with_companions(name, version)


def _conflict_with_companions(name: str, version: str) -> Conflict | None:
  """Checks `COMPANIONS` against one distribution of TensorFlow."""
  lines, unmet = [], {}
  for companion, allowed in _allowed_versions(name, version).items():
    present = stack.installed(companion)
    if not present or not allowed.contains(present, prereleases=True):
      unmet[companion] = f"{companion}{allowed}"
      lines.append(
        f"TensorFlow {version} needs {unmet[companion]}, but there is "
        f"{present or 'none'}."
      )
  if not unmet:
    return None
  if "keras" in unmet and stack.has_sdk():
    fix = "Install the TensorFlow and Keras wheels of one SDK again."
  else:
    fix = pip_command("install", *unmet.values())
  return Conflict("\n".join(lines), fix)


def _allowed_versions(name: str, version: str) -> dict[str, SpecifierSet]:
  """Returns what a TensorFlow needs of each companion, declared or not."""
  allowed = {companion: SpecifierSet() for companion in COMPANIONS}
  declared = metadata.requires(name) or []
  for line in declared + versions.undeclared_requirements(version):
    # The others are not parsed, since `packaging` refuses some old spellings.
    if line.lower().startswith(COMPANIONS):
      requirement = Requirement(line)
      companion, marker = (
        canonicalize_name(requirement.name),
        requirement.marker,
      )
      applies = not marker or marker.evaluate({"extra": ""})
      if applies and companion in allowed:
        allowed[companion] &= requirement.specifier
  return allowed
