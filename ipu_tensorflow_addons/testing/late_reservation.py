"""A pytest plugin that takes a target's IPUs only once its files are imported.

Importing TensorFlow takes seconds, in which IPUs would stand idle. A file that
could use them sooner gets them sooner: when it reads which they are, starts a
process, or (see `ipu_use`) configures them.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import multiprocessing.process
import os
import subprocess
from typing import Any, Callable

import pytest

from ipu_tensorflow_addons._support import import_hook
from ipu_tensorflow_addons.pod import steering
from ipu_tensorflow_addons.testing import handover

# Each of these passes the whole environment on.
_READERS_OF_EVERY_VARIABLE = (
  (type(os.environ), "__iter__"),
  (subprocess.Popen, "__init__"),
  (multiprocessing.process.BaseProcess, "start"),
  (os, "fork"),
  (os, "posix_spawn"),
  (os, "posix_spawnp"),
  (os, "system"),
)


class LateReservation:
  """Watches the imports for a use of the IPUs, and takes them at the latest."""

  def __init__(self) -> None:
    self._patches = contextlib.ExitStack()
    self._is_importing_tensorflow = False

  @pytest.hookimpl(tryfirst=True)  # Before any conftest.py.
  def pytest_load_initial_conftests(self) -> None:
    if not handover.is_pending():
      return
    for owner, name in _READERS_OF_EVERY_VARIABLE:
      self._watch(owner, name, lambda *_: True)
    self._watch(
      type(os.environ),
      "__getitem__",
      lambda _, name: name in (steering.IPU_IDS, steering.DEVICE_ID),
    )
    # TensorFlow and its libraries start processes that have no use for IPUs.
    import_hook.before_tensorflow(self._begin_import, first=True)
    import_hook.before_tensorflow(self._finish_import)

  @pytest.hookimpl(trylast=True)
  def pytest_collection_finish(self, session: pytest.Session) -> None:
    if session.items and not session.config.option.collectonly:
      handover.take_ipus()
    self._patches.close()

  def _begin_import(self) -> None:
    self._is_importing_tensorflow = True

  def _finish_import(self) -> None:
    try:
      importlib.import_module("tensorflow")
    finally:
      self._is_importing_tensorflow = False

  def _watch(self, owner: Any, name: str, is_use: Callable[..., bool]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def watched(*args: Any, **kwargs: Any) -> Any:
      if is_use(*args) and not self._is_importing_tensorflow:
        handover.take_ipus()
      return original(*args, **kwargs)

    def restore() -> None:
      if getattr(owner, name) is watched:  # Else a test has replaced it too.
        setattr(owner, name, original)

    setattr(owner, name, watched)
    self._patches.callback(restore)
