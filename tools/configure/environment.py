"""Provides the virtual environment, never harming the one in use.

Each environment is built in a new directory under `.venv-builds`, and `venv`
is a link to it. So the old one works until `.bazelrc.user` is replaced.
"""

from __future__ import annotations

import os
import shutil
import signal
import tempfile
from pathlib import Path
from typing import Callable

from ipu_tensorflow_addons._support import files
from ipu_tensorflow_addons._support.command import UserError, say
from tools.configure import installer, interpreter
from tools.configure.recipe import Recipe, digest

# Marks a directory that is ours to delete.
_OURS = ".made-by-configure"
# Holds the recipe's identity, once the environment is known to work.
_RECIPE = ".configure-recipe"


def identity(recipe: Recipe, venv: Path) -> str:
  """Returns text that changes with the recipe or the installed packages."""
  packages = sorted(venv.glob("lib/*/site-packages/*.dist-info"))
  return digest(recipe.identity, *(package.name for package in packages))


def shared_link(venv: Path, identity: str) -> Path:
  """Returns a path to such an environment that is the same in any checkout."""
  link = Path(os.environ["IPU_ADDONS_CACHE"], "environments", identity)
  with files.locked(link.parent):
    if not (link / "bin/python").exists():
      with files.replacing(link) as replacement:
        replacement.symlink_to(venv)
  return link


def at(path: Path, rc_file: Path, *, rebuild: bool) -> ManagedVenv | UsersVenv:
  """Returns the kind of environment that suits what is at `path` now."""
  managed = ManagedVenv(path, rc_file, rebuild)
  if managed.owns_link() or not (path.exists() or path.is_symlink()):
    return managed
  if rebuild:
    raise UserError(
      f"--rm-venv will not delete {path}, which configure did not make. "
      "Remove it yourself, or choose another --venv-path."
    )
  if not path.is_dir() or (
    any(path.iterdir()) and not (path / "pyvenv.cfg").exists()
  ):
    raise UserError(
      f"{path} exists and is not a virtual environment. Move it, or choose "
      "another --venv-path."
    )
  return UsersVenv(path)


class ManagedVenv:
  """A link to one of the environments that configure built."""

  def __init__(self, link: Path, rc_file: Path, rebuild: bool) -> None:
    self._link = link
    self._rc_file = rc_file
    self._rebuild = rebuild
    self._builds = link.with_name(f".{link.name}-builds")

  def owns_link(self) -> bool:
    return self._link.resolve().parent.name == self._builds.name

  def python(self) -> interpreter.Interpreter | None:
    return interpreter.chosen_by_user()

  def provide(self, recipe: Recipe, record: Callable[[Path], None]) -> None:
    """Builds the environment unless it exists, then calls `record` with it."""
    with files.locked(self._builds):
      builds = [mark.parent for mark in self._builds.glob(f"*/{_OURS}")]
      builds.sort(
        key=lambda build: (build / _OURS).stat().st_mtime, reverse=True
      )
      usable = [b for b in builds if _holds(b, recipe) and not self._rebuild]
      build = usable[0] if usable else _build(recipe, self._builds)
      previous = self._link.resolve().name
      record(build)
      with files.replacing(self._link) as link:
        link.symlink_to(build.relative_to(self._link.parent))
      if not usable:
        # Keeping the previous one makes switching back immediate.
        for old in builds:
          is_spare = old.name == previous and not _holds(old, recipe)
          if not is_spare and not self._is_configured(old):
            shutil.rmtree(old)

  def _is_configured(self, build: Path) -> bool:
    rc_file = self._rc_file
    return rc_file.exists() and build.name.encode() in rc_file.read_bytes()


class UsersVenv:
  """A virtual environment, or an empty directory, that the user made."""

  def __init__(self, path: Path) -> None:
    self._path = path

  def python(self) -> interpreter.Interpreter | None:
    if (self._path / "pyvenv.cfg").exists():
      return interpreter.describe(self._path / "bin/python")
    return interpreter.chosen_by_user()

  def provide(self, recipe: Recipe, record: Callable[[Path], None]) -> None:
    """Installs into it unless that is done, then calls `record` with it."""
    if not _holds(self._path, recipe):
      # This one has to change in place: rehearse, then brook no interruption.
      with tempfile.TemporaryDirectory() as scratch:
        _build(recipe, Path(scratch))
      signal.pthread_sigmask(
        signal.SIG_BLOCK, {signal.SIGHUP, signal.SIGINT, signal.SIGTERM}
      )
      say(f"Installing the same into {self._path}")
      (self._path / _RECIPE).unlink(missing_ok=True)
      installer.install(recipe, self._path)
      installer.probe(recipe, self._path)
      (self._path / _RECIPE).write_text(recipe.identity)
    record(self._path)


def _holds(venv: Path, recipe: Recipe) -> bool:
  stamp = venv / _RECIPE
  return (
    stamp.exists()
    and stamp.read_text() == recipe.identity
    and (venv / "bin/python").exists()
  )


def _build(recipe: Recipe, parent: Path) -> Path:
  say(f"Installing {recipe}")
  build = Path(tempfile.mkdtemp(dir=parent, prefix="env-"))
  try:
    build.chmod(parent.stat().st_mode)
    (build / _OURS).touch()
    installer.install(recipe, build)
    installer.probe(recipe, build)
    (build / _RECIPE).write_text(recipe.identity)
  except BaseException:
    shutil.rmtree(build)
    raise
  return build
