"""Finds the tests that a change can affect, by Bazel's own graph."""

from __future__ import annotations

import collections
import re
from pathlib import Path, PurePosixPath
from typing import Collection, Sequence

from ipu_tensorflow_addons._support.command import UserError, say
from ipu_tensorflow_addons.pod import provenance
from tools.rules import scan
from tools.sweep import targets
from tools.sweep.bazel import Bazel

# Files that can affect any test, although Bazel's graph does not show it.
_CONFIGURATION = re.compile(
  r".*(bazelrc.*|\.bazelignore|\.bazelversion|\.bzl|MODULE\.bazel|REPO\.bazel)"
  r"|WORKSPACE.*|(.*/)?[^/]*(requirements|constraints)[^/]*\.(txt|in)"
  r"|tools/configure/stacks/.*"
)
_BUILD_FILES = ("BUILD", "BUILD.bazel")


def changed_files(workspace: Path, reference: str) -> list[str]:
  """Returns the paths that differ from a commit's, whether tracked or not."""
  commit = provenance.resolve(workspace, reference)
  listings = [
    ["diff", "--name-only", "--no-renames", "--relative", "-z", commit, "--"],
    ["ls-files", "--others", "--exclude-standard", "-z"],
  ]
  paths: list[str] = []
  for arguments in listings:
    listing = provenance.git(workspace, *arguments)
    if listing is None:
      raise UserError(
        f"`git {arguments[0]}` fails in {workspace}. Try it there."
      )
    paths += filter(None, listing.split("\0"))
  return paths


def tests(
  bazel: Bazel,
  flags: Sequence[str],
  workspace: Path,
  labels: Collection[str],
  paths: Collection[str],
) -> set[str]:
  """Returns those of the tests that these changed files can affect.

  If that cannot be told, it says why, and returns them all.

  Args:
    bazel: Knows what each test depends on.
    flags: The user's further flags for Bazel, which may decide a `select`.
    workspace: The root, from which the paths start.
    labels: The tests.
    paths: The changed files.
  """
  try:
    for path in paths:
      if _is_configuration(workspace, path):
        raise UserError(f"{path} is part of the configuration.")
    edges = bazel.edges(flags, f"deps({targets.query_set(sorted(labels))})")
    if not {user for user, _ in edges}.issuperset(labels):
      raise UserError("Bazel's graph lacks some of the tests.")
  except (OSError, UserError) as error:  # A command may be too long for Linux.
    say(f"sweep: Any test may be affected. {error}")
    return set(labels)

  users = collections.defaultdict(list)
  for user, dependency in edges:
    users[dependency].append(user)
  pending = _changed_targets(workspace, {*users, *labels}, paths)
  reached = set(pending)
  while pending:
    further = set(users[pending.pop()]) - reached
    reached |= further
    pending += further
  return reached.intersection(labels)


def _is_configuration(workspace: Path, path: str) -> bool:
  """Returns whether a file can affect the tests that do not name it."""
  file = workspace / path
  # Our rules give a test the top ones without naming them.
  is_pytests = file.parent == workspace and scan.may_configure_pytest(file.name)
  is_submodule = file.is_dir() and not file.is_symlink()
  return is_pytests or is_submodule or bool(_CONFIGURATION.fullmatch(path))


def _changed_targets(
  workspace: Path, graph: Collection[str], paths: Collection[str]
) -> list[str]:
  """Returns the labels in `graph` whose file or definition has changed."""
  # A file that has gone may have left a glob, and so have changed its package.
  packages = {
    _package(workspace, path)
    for path in map(PurePosixPath, paths)
    if path.name in _BUILD_FILES or not (workspace / path).exists()
  }
  # A source may be a whole folder. A rule may be named like one too, but to
  # take that for changed only adds tests.
  files = {*map(PurePosixPath, paths)}
  files.update(folder for path in [*files] for folder in path.parents)
  changed = []
  for label in graph:
    package, _, name = label[len("//") :].partition(":")
    has_changed = package in packages or PurePosixPath(package, name) in files
    if label.startswith("//") and has_changed:
      changed.append(label)
  return changed


def _package(workspace: Path, path: PurePosixPath) -> str:
  """Returns the name of the package that has a file, or that would have it."""
  for folder in path.parents:
    if any((workspace / folder / name).is_file() for name in _BUILD_FILES):
      return "/".join(folder.parts)
  return ""
