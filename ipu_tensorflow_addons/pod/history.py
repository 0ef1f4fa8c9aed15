"""Remembers every attempt of the recent sweeps, in one file for a workspace.

Each attempt is written as it ends, so a sweep that is killed loses none. Sweeps
are compared only with others of their kind: the same front end, on real IPUs or
on simulated ones.
"""

from __future__ import annotations

import collections
import sqlite3
import time
from pathlib import Path
from typing import Iterable, NamedTuple

from ipu_tensorflow_addons.pod import database, durations_file, results
from ipu_tensorflow_addons.pod.provenance import Provenance
from ipu_tensorflow_addons.pod.results import Result

FILE_NAME = ".sweep-history.sqlite"

# Older sweeps are forgotten once there are more than this many of either.
MAX_SWEEPS = 200
MAX_ATTEMPTS = 100_000

_EARLIER = "FROM results JOIN sweeps ON sweep = id WHERE kind = ? AND id != ?"


class Earlier(NamedTuple):
  """A test's result in an earlier sweep.

  Attributes:
    status: PASSED, FLAKY or FAILED.
    seconds: Those of its longest attempt.
    configuration: Identifies the environment in which it ran.
  """

  status: str
  seconds: float
  configuration: str


class Tally(NamedTuple):
  """How often something has flaked, out of how many chances."""

  flakes: int
  total: int


class History:
  """The sweeps of one kind in a workspace, and the one that is under way."""

  def __init__(self, folder: Path, front_end: str, is_simulated: bool) -> None:
    self._folder = folder
    self._database = database.Database(folder / FILE_NAME)
    self._kind = f"{front_end}, simulated" if is_simulated else front_end
    self._sweep = 0  # Its id, once it has begun.
    self._saved_attempts: dict[str, int] = collections.defaultdict(int)
    self._saved_statuses: dict[str, str] = collections.defaultdict(str)

  def begin(self, provenance: Provenance, configuration: str = "") -> None:
    """Adds a sweep, to which `save` adds results."""

    def add(tables: sqlite3.Connection) -> int | None:
      if not tables.execute("SELECT id FROM sweeps LIMIT 1").fetchall():
        inherited = durations_file.load(self._folder).items()
        tables.executemany("REPLACE INTO durations VALUES (?, ?)", inherited)
      _forget_old_sweeps(tables)
      return tables.execute(
        "INSERT INTO sweeps VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        (time.time(), *provenance, self._kind, configuration),
      ).lastrowid

    self._sweep = self._database.transact(add) or 0

  def save(self, selected: Iterable[Result]) -> None:
    """Writes the attempts and the statuses that are new since the last call."""
    changed = [
      result
      for result in selected
      if len(result.attempts) != self._saved_attempts[result.label]
      or result.status != self._saved_statuses[result.label]
    ]
    if changed and self._sweep:
      self._database.transact(lambda tables: self._write(tables, changed))
    for result in changed:
      self._saved_attempts[result.label] = len(result.attempts)
      self._saved_statuses[result.label] = result.status

  def _write(self, tables: sqlite3.Connection, changed: list[Result]) -> None:
    for result in changed:
      key = (self._sweep, result.label)
      for attempt in result.attempts[self._saved_attempts[result.label] :]:
        where = (attempt.pod, ",".join(map(str, attempt.ipu_ids)))
        tables.execute(
          "INSERT INTO attempts VALUES (?, ?, ?, ?, ?, ?, ?)",
          (*key, *where, attempt.passed, attempt.start, attempt.seconds),
        )
      if result.status == results.NOT_RUN:  # A failure may have been excused.
        tables.execute("DELETE FROM results WHERE sweep = ? AND test = ?", key)
      elif result.status:
        tables.execute(
          "REPLACE INTO results VALUES (?, ?, ?, ?)",
          (*key, result.status, result.longest),
        )
      if result.status == results.PASSED:
        tables.execute(
          "REPLACE INTO durations VALUES (?, ?)", (result.label, result.longest)
        )

  def durations(self) -> dict[str, float]:
    """Returns the seconds that each test took when it last passed."""
    known = dict(self._database.read("SELECT test, seconds FROM durations"))
    return known or durations_file.load(self._folder)

  def latest(self, commit: str = "") -> dict[str, Earlier]:
    """Returns each test's result in the last earlier sweep that ran it.

    Args:
      commit: If given, only its sweeps count, and those of modified files only
        where there is no other.
    """
    query = f"SELECT test, status, seconds, configuration {_EARLIER}"
    values = [self._kind, self._sweep]
    if commit:
      query += ' AND "commit" = ? ORDER BY is_modified DESC, id'
      values.append(commit)
    else:
      query += " ORDER BY id"
    rows = self._database.read(query, *values)
    return {test: Earlier(*fields) for test, *fields in rows}

  def last_failures(self) -> list[str] | None:
    """Returns the failures of the last sweep that ran a test, if one has.

    Among them is any that failed and got no verdict, as on a suspect IPU.
    """
    ((sweep,),) = self._database.read(
      f"SELECT max(id) {_EARLIER}", self._kind, self._sweep
    ) or [(None,)]
    if sweep is None:
      return None
    rows = self._database.read(
      "SELECT test FROM results WHERE sweep = ?1 AND status = ?2 UNION "
      "SELECT test FROM attempts WHERE sweep = ?1 AND NOT passed AND test NOT "
      "IN (SELECT test FROM results WHERE sweep = ?1)",
      sweep,
      results.FAILED,
    )
    return [test for (test,) in rows]

  def flakes_of_tests(self) -> dict[str, Tally]:
    """Returns how many sweeps found each test flaky, and how many ran it."""
    rows = self._database.read(
      "SELECT test, sum(status = ?), count(*) FROM results "
      "JOIN sweeps ON sweep = id WHERE kind = ? GROUP BY test",
      results.FLAKY,
      self._kind,
    )
    return {test: Tally(*counts) for test, *counts in rows}

  def flakes_of_ipus(self) -> dict[tuple[str, int], Tally]:
    """Returns the flakes and the attempts on each IPU, by its pod and its id.

    A flake is a failed attempt of a test that passed later in the same sweep.
    """
    rows = self._database.read(
      "SELECT pod, ipu_ids, sum(NOT passed AND ifnull(status, ?) != ?), "
      "count(*) "
      "FROM attempts LEFT JOIN results USING (sweep, test) "
      "JOIN sweeps ON sweep = id WHERE kind = ? AND ipu_ids != '' "
      "GROUP BY pod, ipu_ids",
      results.FAILED,
      results.FAILED,
      self._kind,
    )
    tallies: dict[tuple[str, int], Tally] = {}
    for pod, ipu_ids, flakes, total in rows:
      for ipu in map(int, ipu_ids.split(",")):
        before = tallies.get((pod, ipu), Tally(0, 0))
        tallies[pod, ipu] = Tally(before.flakes + flakes, before.total + total)
    return tallies


def _forget_old_sweeps(tables: sqlite3.Connection) -> None:
  """Makes room for one more sweep. SQLite reuses the pages that this frees."""
  newest_to_forget = 0
  for query, keep in [
    ("SELECT id FROM sweeps ORDER BY id DESC", MAX_SWEEPS - 1),
    ("SELECT sweep FROM attempts ORDER BY sweep DESC", MAX_ATTEMPTS),
  ]:
    for (sweep,) in tables.execute(f"{query} LIMIT 1 OFFSET ?", (keep,)):
      newest_to_forget = max(newest_to_forget, sweep)
  if newest_to_forget:
    tables.execute("DELETE FROM sweeps WHERE id <= ?", (newest_to_forget,))
    for table in ("results", "attempts"):
      tables.execute(
        f"DELETE FROM {table} WHERE sweep <= ?", (newest_to_forget,)
      )
    # A row that is replaced gets a new id, so these are the least recent.
    tables.execute(
      "DELETE FROM durations WHERE rowid NOT IN "
      "(SELECT rowid FROM durations ORDER BY rowid DESC LIMIT ?)",
      (MAX_ATTEMPTS,),
    )
