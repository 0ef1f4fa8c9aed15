"""Provides the virtual environment, never harming the one in use.

Each environment is built in a new directory under `.venv-builds`, and `venv`
is a link to it. So the old one works until `.bazelrc.user` is replaced.
"""

from __future__ import annotations

import shutil
import signal
import tempfile
from pathlib import Path
from typing import Callable

from ipu_tensorflow_addons._support import files
from ipu_tensorflow_addons._support.command import UserError, say
from tools.configure import installer, interpreter
from tools.configure.recipe import Recipe, digest
from tools.toolbox import cache

# Marks a directory that is ours to delete.
_OWNERSHIP_FILE = ".made-by-configure"
# Holds the recipe's identity, once the environment is known to work.
_RECIPE_FILE = ".configure-recipe"


def identity(recipe: Recipe, venv: Path) -> str:
  """Returns text that changes with the recipe or the installed packages."""
  packages = sorted(venv.glob("lib/*/site-packages/*.dist-info"))
  return digest(recipe.identity, *(package.name for package in packages))


def shared_link(venv: Path, identity: str) -> Path:
  """Returns a path to an environment of this identity, outside the checkout.

  It is the same for every checkout of this user, so they can share results in a
  remote cache. It links to `venv`, unless it already leads to an environment.
  """
  link = cache.directory() / "environments" / identity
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
  """A link to one of the environments that configure built.

  Args:
    link: Where the link is, or will be.
    rc_file: `.bazelrc.user`. The environment that it names is never deleted.
    rebuild: Whether to build a new environment even if one would do.
  """

  def __init__(self, link: Path, rc_file: Path, rebuild: bool) -> None:
    self._link = link
    self._rc_file = rc_file
    self._rebuild = rebuild
    self._builds = link.with_name(f".{link.name}-builds")

  def owns_link(self) -> bool:
    """Returns whether the link leads into our directory of builds."""
    return self._link.resolve().parent.name == self._builds.name

  def python(self) -> interpreter.Interpreter | None:
    """Returns the Python that the environment must have, if any."""
    return interpreter.chosen_by_user()

  def provide(self, recipe: Recipe, record: Callable[[Path], None]) -> None:
    """Builds the environment unless it exists, then calls `record` with it."""
    with files.locked(self._builds):
      builds = self._builds_newest_first()
      matching = [build for build in builds if _is_built_from(build, recipe)]
      usable = [] if self._rebuild else matching
      build = usable[0] if usable else _build(recipe, self._builds)
      previous = self._link.resolve().name
      record(build)
      with files.replacing(self._link) as link:
        link.symlink_to(build.relative_to(self._link.parent))
      if not usable:
        # Keeping the previous one makes switching back immediate.
        for old in builds:
          is_spare = old.name == previous and old not in matching
          if not is_spare and not self._is_configured(old):
            shutil.rmtree(old)

  def _builds_newest_first(self) -> list[Path]:
    marks = list(self._builds.glob(f"*/{_OWNERSHIP_FILE}"))
    marks.sort(key=lambda mark: mark.stat().st_mtime, reverse=True)
    return [mark.parent for mark in marks]

  def _is_configured(self, build: Path) -> bool:
    """Returns whether `.bazelrc.user` names this build."""
    rc_file = self._rc_file
    return rc_file.exists() and build.name.encode() in rc_file.read_bytes()


class UsersVenv:
  """A virtual environment, or an empty directory, that the user made."""

  def __init__(self, path: Path) -> None:
    self._path = path

  def python(self) -> interpreter.Interpreter | None:
    """Returns the Python that the environment must have, if any."""
    if (self._path / "pyvenv.cfg").exists():
      return interpreter.describe(self._path / "bin/python")
    return interpreter.chosen_by_user()

  def provide(self, recipe: Recipe, record: Callable[[Path], None]) -> None:
    """Installs into it unless that is done, then calls `record` with it."""
    if not _is_built_from(self._path, recipe):
      # This one has to change in place. So try the recipe elsewhere first, and
      # then let no signal leave the installation half done.
      with tempfile.TemporaryDirectory() as scratch:
        _build(recipe, Path(scratch))
      signal.pthread_sigmask(
        signal.SIG_BLOCK, {signal.SIGHUP, signal.SIGINT, signal.SIGTERM}
      )
      say(f"Installing the same into {self._path}")
      (self._path / _RECIPE_FILE).unlink(missing_ok=True)
      installer.install(recipe, self._path)
      installer.probe(recipe, self._path)
      (self._path / _RECIPE_FILE).write_text(recipe.identity)
    record(self._path)


def _is_built_from(venv: Path, recipe: Recipe) -> bool:
  """Returns whether `venv` was made from this recipe, and has its Python."""
  stamp = venv / _RECIPE_FILE
  return (
    stamp.exists()
    and stamp.read_text() == recipe.identity
    and (venv / "bin/python").exists()
  )


def _build(recipe: Recipe, parent: Path) -> Path:
  """Builds a new environment under `parent`. A failure leaves nothing there."""
  say(f"Installing {recipe}")
  build = Path(tempfile.mkdtemp(dir=parent, prefix="env-"))
  try:
    build.chmod(parent.stat().st_mode)
    (build / _OWNERSHIP_FILE).touch()
    installer.install(recipe, build)
    installer.probe(recipe, build)
    (build / _RECIPE_FILE).write_text(recipe.identity)
  except BaseException:
    shutil.rmtree(build)
    raise
  return build
