"""Reads the requirements files that a user gives with `-r`.

uv parses them. Here they are only searched, to tell when they have changed.
"""

from __future__ import annotations

import codecs
import dataclasses
import hashlib
import os
import re
from pathlib import Path
from typing import Sequence

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.sdk import stack
from tools.toolbox import project

# A recipe or Bazel provides these, whatever the user's files or their libraries
# ask for.
PROVIDED = (*stack.TENSORFLOW_DISTRIBUTIONS, "keras", "ipu-tensorflow-addons")

_INCLUDE = re.compile(r"(?:-[rc]|--requirement|--constraint)[ =]*(.+)")
_MAX_BYTES = 16 * 2**20


@dataclasses.dataclass(frozen=True)
class Requirements:
  """The user's files.

  Attributes:
    files: Their paths.
    fingerprint: Text that changes with them, with the files that they include,
      and with the archives that they name by a path.
    provided: Those of `PROVIDED` that they name.
    raised: Our own requirements, such as "pytest>=8.1", on the libraries of
      which they allow only older versions.
  """

  files: Sequence[Path] = ()
  fingerprint: str = ""
  provided: Sequence[str] = ()
  raised: Sequence[str] = ()


def project_name(line: str) -> str:
  """Returns the name with which a line of a requirements file starts."""
  return canonicalize_name(re.split(r"[^\w.-]", line.strip())[0])


def read(files: Sequence[Path]) -> Requirements:
  """Returns the requirements in these files.

  Raises:
    UserError: One cannot be read.
  """
  lines: dict[Path, list[str]] = {}
  pending = list(files)
  while pending:
    path = pending.pop(0).resolve()
    if path not in lines:
      lines[path] = _lines(path)
      included = filter(None, map(_INCLUDE.fullmatch, lines[path]))
      names = [match[1].strip("'\"") for match in included]
      pending += [path.parent / name for name in names if "://" not in name]

  all_lines = [line for part in lines.values() for line in part]
  digest = hashlib.sha256("\n".join(all_lines).encode())
  for line in all_lines:
    # A path is from the current directory, as for pip.
    archive = re.sub(r"^.*file://|\s*[;[].*", "", line)
    if os.path.isfile(archive):
      digest.update(Path(archive).read_bytes())
  named = set(map(project_name, all_lines))
  return Requirements(
    files,
    fingerprint=digest.hexdigest() if files else "",
    provided=[name for name in PROVIDED if name in named],
    raised=[
      ours
      for ours in project.runner_requirements()
      if any(_rules_out(line, Requirement(ours)) for line in all_lines)
    ],
  )


def _rules_out(line: str, ours: Requirement) -> bool:
  """Returns whether a line allows no version that meets our minimum."""
  if project_name(line) != ours.name:
    return False
  try:
    theirs = Requirement(re.split(r"\s+--|\\$", line)[0])  # Less any hashes.
  except InvalidRequirement:  # uv will say what is wrong with it.
    return False
  both = theirs.specifier & ours.specifier
  bounds = [part.version.rstrip(".*") for part in both]
  candidates = [*bounds, *(f"{bound}.1" for bound in bounds)]
  return bool(ours.specifier) and not list(both.filter(candidates))


def _lines(path: Path) -> list[str]:
  """Returns a file's lines, less comments and blank ones."""
  if not path.is_file() or path.stat().st_size > _MAX_BYTES:
    raise UserError(
      f"{path} is not a requirements file of at most {_MAX_BYTES >> 20} MiB. "
      "Correct the -r that names it."
    )
  content = path.read_bytes()
  # PowerShell writes `pip freeze > requirements.txt` as UTF-16.
  encoding = "utf-16" if content.startswith(codecs.BOM_UTF16) else "utf-8-sig"
  lines = content.decode(encoding, "replace").splitlines()
  stripped = [re.sub(r"(^|\s)#.*", "", line).strip() for line in lines]
  return [line for line in stripped if line]
