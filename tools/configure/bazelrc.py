"""Keeps configure's block in `.bazelrc.user`, above the user's own lines."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Iterable

from ipu_tensorflow_addons._support import files
from ipu_tensorflow_addons._support.command import UserError, say

_BEGIN = "# BEGIN configure (format 1): rewritten by each run of configure."
_END = "# END configure: add your own lines below. They override those above."
_MARKER = re.compile(
  r"^[ \t]*#[ \t]*(BEGIN|END) configure[ :].*\n?", re.I | re.M
)

# Graphcore's configure wrote search paths above this line. They would override
# ours with those of an environment that is no longer in use.
_GRAPHCORE_MARKER = "### ADD USER DEFINED OPTIONS AFTER THIS LINE ONLY ###"
_GRAPHCORE_PATHS = re.compile(
  r"^build --test_env=(PATH|LD_LIBRARY_PATH|PYTHONPATH)=.*\n", re.M
)


def quote(value: str) -> str:
  """Returns any text as one word of an rc file."""
  if re.search(r"[\r\n]", value):
    raise UserError(
      f"A Bazel rc file cannot hold the line break in {value!r}. Remove it."
    )
  if not re.fullmatch(r"[\w@%+=:,./-]+", value, re.ASCII):
    # Unlike a shell, Bazel reads backslashes as escapes in single quotes too.
    value = "'" + re.sub(r"([\\'])", r"\\\1", value) + "'"
  return value


def option(name: str, value: str) -> str:
  """Returns the line that gives Bazel `--name=value`, whatever `value` is."""
  # Bazel applies `test` lines after all `build` lines, wherever they stand, so
  # only a `build` line can be overridden by both.
  return f"build --{name}={quote(value)}"


def users_text(path: Path) -> str:
  """Returns what the file holds outside our block.

  Raises:
    UserError: The file cannot be rewritten without a risk of losing some.
  """
  if not path.exists():
    return ""
  if not path.is_file():
    raise UserError(f"{path} is not an ordinary file. Move it away.")
  text = path.read_bytes().decode("utf-8-sig", "surrogateescape")
  if "\0" in text:
    raise UserError(
      f"{path} is not UTF-8, so Bazel cannot read it. Save it so."
    )

  markers = list(_MARKER.finditer(text))
  if [marker[1].upper() for marker in markers] not in ([], ["BEGIN", "END"]):
    raise UserError(
      f"{path} should have one '# BEGIN configure' line and then one '# END "
      "configure' line. Delete what is left of that block, and run this again."
    )
  if markers:
    begin, end = markers
    return text[: begin.start()] + text[end.end() :]
  above, marker, below = text.rpartition(_GRAPHCORE_MARKER)
  return _GRAPHCORE_PATHS.sub("", above) + marker + below


def update(path: Path, lines: Iterable[str]) -> None:
  """Makes `lines` our block. A file that would not change is left alone."""
  text = "\n".join([_BEGIN, *lines, _END, users_text(path)])
  content = text.encode("utf-8", "surrogateescape")
  if not path.exists() or path.read_bytes() != content:
    files.write_atomically(path, content)


def is_imported(workspace: Path, name: str) -> bool:
  """Returns whether a workspace's `.bazelrc` imports the file of this name."""
  path = workspace / ".bazelrc"
  text = path.read_text("utf-8", "replace") if path.is_file() else ""
  return bool(re.search(rf"(?m)^[^#\n]*import .*{re.escape(name)}\b", text))


def ensure_imported(workspace: Path, name: str) -> None:
  """Has `.bazelrc` import a file beside it, unless it already does.

  The line goes first, so that the workspace's own options override ours.
  """
  path = workspace / ".bazelrc"
  if not is_imported(workspace, name):
    line = f"try-import %workspace%/{name}"
    content = path.read_bytes() if path.exists() else b""
    text = content.decode("utf-8-sig", "surrogateescape")
    files.write_atomically(
      path, f"{line}\n{text}".encode("utf-8", "surrogateescape")
    )
    say(f"Added this line to {path}: {line}")
