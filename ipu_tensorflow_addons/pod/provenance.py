"""Says which commit a sweep tests, and which command started it."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple, Sequence

from ipu_tensorflow_addons._support.command import UserError

# Options whose values may be credentials, which a report must not publish.
_SECRET_OPTION = re.compile(
  r"--[\w-]*(auth|credential|env|header|key|password|secret|token)[\w-]*", re.I
)
_CREDENTIALS_IN_URL = re.compile(r"(?<=://)[^/@\s]*@")


class Provenance(NamedTuple):
  """Where a sweep came from.

  Attributes:
    commit: Git's hash of HEAD, or nothing outside a repository.
    is_modified: Whether tracked files differ from that commit.
    command: The command line, less any credentials.
  """

  commit: str = ""
  is_modified: bool = False
  command: str = ""


def git(folder: Path, *arguments: str) -> str | None:
  """Returns what Git prints, or None if it fails or is not installed."""
  try:
    result = subprocess.run(
      ["git", *arguments], cwd=folder, capture_output=True
    )
  except OSError:
    return None
  return None if result.returncode else os.fsdecode(result.stdout)


def resolve(folder: Path, reference: str) -> str:
  """Returns the hash of the commit that a branch, a tag or the like names.

  Raises:
    UserError: There is no such commit.
  """
  commit = git(folder, "rev-parse", "--verify", f"{reference}^{{commit}}")
  if not commit or reference.startswith("-"):
    raise UserError(
      f"Git knows no commit {reference!r} in {folder}. Check the name, or "
      "fetch it."
    )
  return commit.strip()


def of(folder: Path, command: Sequence[str]) -> Provenance:
  """Returns the provenance of a sweep that `command` starts in `folder`."""
  commit = git(folder, "rev-parse", "--verify", "HEAD") or ""
  changes = commit and git(folder, "diff", "--name-only", "HEAD", "--")
  return Provenance(commit.strip(), bool(changes), _without_secrets(command))


def _without_secrets(command: Sequence[str]) -> str:
  words = []
  for previous, word in zip(["", *command], command):
    name, equals, _ = word.partition("=")
    if equals and _SECRET_OPTION.fullmatch(name):
      word = f"{name}=..."
    elif _SECRET_OPTION.fullmatch(previous) and not word.startswith("-"):
      word = "..."
    words.append(_CREDENTIALS_IN_URL.sub("...@", word))
  return os.fsencode(shlex.join(words)).decode(errors="replace")
