"""The SQLite file that holds a history, and what is done when it is of no use.

A history only informs a sweep, so nothing that is wrong with it may stop one.
"""

from __future__ import annotations

import contextlib
import os
import sqlite3
from pathlib import Path
from typing import Any, Callable, Sequence

from ipu_tensorflow_addons._support.command import say

_VERSION = 1
_SCHEMA = (
  """CREATE TABLE sweeps (
    id INTEGER PRIMARY KEY AUTOINCREMENT, start REAL NOT NULL,
    "commit" TEXT NOT NULL, is_modified INTEGER NOT NULL, command TEXT NOT NULL,
    kind TEXT NOT NULL, configuration TEXT NOT NULL) """,
  """CREATE TABLE results (
    sweep INTEGER NOT NULL, test TEXT NOT NULL, status TEXT NOT NULL,
    seconds REAL NOT NULL, PRIMARY KEY (sweep, test))""",
  """CREATE TABLE attempts (
    sweep INTEGER NOT NULL, test TEXT NOT NULL, pod TEXT NOT NULL,
    ipu_ids TEXT NOT NULL, passed INTEGER NOT NULL, start REAL NOT NULL,
    seconds REAL NOT NULL)""",
  "CREATE TABLE durations (test TEXT PRIMARY KEY, seconds REAL NOT NULL)",
  f"PRAGMA user_version = {_VERSION}",
)
# How long to wait for another sweep, whose transactions take milliseconds.
_PATIENCE_SECONDS = 10

Work = Callable[[sqlite3.Connection], Any]


class _UnusableError(Exception):
  """The file is not ours to replace, and cannot be used."""


class Database:
  """Runs transactions on the file, until one finds that it cannot be used."""

  def __init__(self, path: Path) -> None:
    self._path = path
    self._is_usable = True

  def read(self, query: str, *values: Any) -> Sequence[Any]:
    """Returns a query's rows, or none if there is no usable file."""
    if not os.path.lexists(self._path):
      return []
    rows = self.transact(
      lambda tables: tables.execute(query, values).fetchall()
    )
    return rows or []

  def transact(self, work: Work) -> Any:
    """Returns what `work` returns, or None if none of it could be done."""
    if not self._is_usable:
      return None
    try:
      try:
        return self._transact(work)
      except sqlite3.DatabaseError as error:
        # Its subclasses tell of locks, permissions and full disks.
        if type(error) is not sqlite3.DatabaseError:
          raise
        aside = self._path.with_name(f"{self._path.name}.damaged")
        os.replace(self._path, aside)
        say(
          f"{self._path} is damaged. It is now {aside.name}, and starts anew."
        )
        return self._transact(work)
    except (OSError, UnicodeError, sqlite3.Error, _UnusableError) as error:
      self._is_usable = False
      say(f"This run has no history, since {self._path} is unusable: {error}.")
      return None

  def _transact(self, work: Work) -> Any:
    if self._path.exists() and not self._path.is_file():
      raise _UnusableError("it is not an ordinary file")
    connection = sqlite3.connect(
      self._path, timeout=_PATIENCE_SECONDS, isolation_level=None
    )
    with contextlib.closing(connection):
      connection.execute("BEGIN IMMEDIATE")
      (version,) = connection.execute("PRAGMA user_version").fetchone()
      if version > _VERSION:
        raise _UnusableError("a later release wrote it")
      if not version:
        for statement in _SCHEMA:
          connection.execute(statement)
      result = work(connection)
      connection.execute("COMMIT")
    return result
