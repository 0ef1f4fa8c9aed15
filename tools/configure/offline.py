"""Writes .bazelrc.offline, which gives Bazel stand-ins in place of downloads.

Usage: offline WORKSPACE. `configure` and tools/bazel call it, and it needs
nothing installed.

A stand-in never hides a module that the workspace asks for. One that has an
override keeps it. If any module has none, the workspace has a registry to fetch
it from, and needs the real modules beside it, so it gets no stand-ins at all.
"""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import Iterable, Iterator

from ipu_tensorflow_addons._support import command, files
from tools.configure import bazelrc

RC_FILE = ".bazelrc.offline"

_OUR_MODULE = "ipu_tensorflow_addons"
_CHECKOUT = Path(__file__).absolute().parents[2]
_STAND_INS = _CHECKOUT / "tools/rules/stand_ins"
_HEADER = """\
# Written by ipu_tensorflow_addons, so that Bazel downloads nothing. To turn
# this off, delete the line of .bazelrc that imports this file."""
# Bazel refuses an option that it does not know, but only warns of a command.
_IF_BAZEL_HAS_MODULES = """\
# Bazel 6.2 and earlier warn that they do not know `always`, which does no harm.
always --config=ipu_addons_modules"""
# The stand-in for each repository that Bazel adds to a WORKSPACE.
_REPOSITORIES = {
  "remote_coverage_tools": "remote_coverage_tools",
  "rules_cc": "rules_cc",
  "rules_java": "rules_java",
  "rules_java_builtin": "rules_java",
  "rules_python": "rules_python",
}


def has_stand_ins() -> bool:
  """Returns whether this runs from a checkout, and not from runfiles."""
  return _STAND_INS.is_dir()


def refresh(workspace: Path) -> None:
  """Brings the file up to date, if the workspace imports it."""
  if has_stand_ins() and bazelrc.is_imported(workspace, RC_FILE):
    path = workspace / RC_FILE
    content = os.fsencode("\n".join([_HEADER, *_lines(workspace), ""]))
    if not path.exists() or path.read_bytes() != content:
      files.write_atomically(path, content)


def _lines(workspace: Path) -> Iterator[str]:
  """Yields the options that supply the stand-ins which a workspace needs."""
  modules = _code(sorted(workspace.glob("*MODULE.bazel")))
  overridden = _names(r"(?:archive|git|local_path)_override", modules)
  if wanted := _names("bazel_dep", modules) - overridden:
    yield f"# It is empty, since {min(wanted)} has to come from a registry."
    return

  defined = _names(r"\w+", _code(workspace.glob("WORKSPACE*")))
  for name, folder in _REPOSITORIES.items():
    # Our own WORKSPACE has them, from stand_ins.bzl.
    if workspace != _CHECKOUT and defined.isdisjoint([name, folder]):
      yield f"common {_override('repository', name, folder, workspace)}"

  yield _IF_BAZEL_HAS_MODULES
  # With modules, remote_coverage_tools has no name that every Bazel accepts.
  merge_coverage = f"@{_our_name(modules)}//tools/rules:merge_coverage"
  for tool in ("coverage_output_generator", "coverage_report_generator"):
    yield f"build:ipu_addons_modules --{tool}={merge_coverage}"
  for path in sorted(_STAND_INS.glob("*/MODULE.bazel")):
    if (name := path.parent.name) not in overridden:
      option = _override("module", name, name, workspace)
      yield f"common:ipu_addons_modules {option}"


def _override(kind: str, name: str, folder: str, workspace: Path) -> str:
  """Returns the option that replaces a module or a repository."""
  path = _STAND_INS / folder
  if workspace == _CHECKOUT:  # So the file holds in any clone.
    path = "%workspace%" / path.relative_to(workspace)
  return f"--override_{kind}={bazelrc.quote(f'{name}={path}')}"


def _code(paths: Iterable[Path]) -> str:
  """Returns the text of those files that exist, less their comments."""
  texts = [
    path.read_text("utf-8", "replace") for path in paths if path.is_file()
  ]
  return re.sub(r"(?m)(^|\s)#.*", "", "\n".join(texts))


def _our_name(modules: str) -> str:
  """Returns the name by which a workspace's MODULE.bazel knows ours."""
  for call in re.findall(r"bazel_dep\s*\([^)]*", modules):
    renamed = re.search(r"""repo_name\s*=\s*["']([\w.-]+)""", call)
    if renamed and _OUR_MODULE in call:
      return renamed[1]
  return _OUR_MODULE


def _names(function: str, code: str) -> set[str]:
  """Returns the `name` or `module_name` of each call of a function."""
  call = rf"""\b{function}\s*\([^)]*?\b(?:module_)?name\s*=\s*["']([\w.-]+)"""
  return set(re.findall(call, code))


if __name__ == "__main__":
  command.run("tools/bazel", lambda: refresh(Path(sys.argv[1])))
