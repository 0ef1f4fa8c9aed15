"""Writes an evaluation's report, reads one, and compares two."""

from __future__ import annotations

import collections
import dataclasses
import json
from pathlib import Path
from typing import Iterator, Sequence

from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.reporting import writing
from tools.evaluate import cells
from tools.evaluate.cells import Cell

_VERSION = 1
_MAX_BYTES = 256 * 2**20
_TEMPLATE = Path(__file__).with_name("index.html.jinja")
_STATUSES = (cells.OK, cells.FAIL, cells.SKIP, cells.KILL)
# For a status, those to which a change counts as a new failure.
_WORSE = {
  cells.OK: (cells.SKIP, cells.FAIL, cells.KILL),
  cells.SKIP: (cells.FAIL, cells.KILL),
}
_JUNIT_OUTCOMES = {
  cells.FAIL: writing.FAILURE,
  cells.KILL: writing.FAILURE,
  cells.SKIP: writing.SKIPPED,
  "": writing.SKIPPED,
}


def summary(matrix: Sequence[Cell]) -> str:
  """Returns a line that counts the cells of each status."""
  counts = collections.Counter(cell.status for cell in matrix)
  parts = [f"{counts[status]} {status}" for status in _STATUSES]
  if not_run := counts[""]:
    parts.append(f"{not_run} not run")
  return ", ".join(parts)


def describe(cell: Cell) -> str:
  """Returns a line with a cell's status, its reason and any detail."""
  detail = f". {cell.detail}" if cell.detail else ""
  return writing.printable(f"{cell.status}, {cell.reason}{detail}")


@dataclasses.dataclass
class Report:
  """An evaluation, as far as it has got.

  Attributes:
    package: The job's title.
    test: The job's command.
    fingerprint: The job's fingerprint, which must be the same to resume.
    cells: The matrix.
    problem: Why the evaluation as a whole failed or has not finished.
  """

  package: str = ""
  test: str = ""
  fingerprint: str = ""
  cells: list[Cell] = dataclasses.field(default_factory=list)
  problem: str = ""

  @property
  def can_resume(self) -> bool:
    """Whether some cells have their results, but not all."""
    statuses = [cell.status for cell in self.cells]
    return any(statuses) and not all(statuses)

  def write(self, directory: Path, problem: str) -> None:
    """Records `problem`, and writes the report as JSON, JUnit XML and HTML."""
    self.problem = problem
    content = {"version": _VERSION, **dataclasses.asdict(self)}
    cases = [
      writing.Case(
        self.package,
        cell.name,
        cell.seconds,
        _JUNIT_OUTCOMES.get(cell.status),
        describe(cell) if cell.status else "not run",
        cell.log,
      )
      for cell in self.cells
    ]
    seconds = sum(cell.seconds for cell in self.cells)
    xml = writing.junit("evaluate", seconds, cases, problem)
    html = writing.page(_TEMPLATE, **vars(self), summary=summary(self.cells))
    writing.write(directory, content, xml, html)


def read(path: Path) -> Report:
  """Reads a report, given its JSON file or its directory."""
  path = path / writing.JSON if path.is_dir() else path
  if not path.is_file():
    raise UserError(f"There is no report at {path}.")
  try:
    with open(path, "rb") as file:
      content = json.loads(file.read(_MAX_BYTES))
    if content["version"] > _VERSION:
      raise UserError(
        f"{path} has version {content['version']}, and this checkout reads up "
        f"to {_VERSION}. Use a later one."
      )
    matrix = [
      Cell(**{**cell, "versions": dict(cell["versions"])})
      for cell in content["cells"]
    ]
    return Report(
      package=str(content["package"]),
      test=str(content["test"]),
      fingerprint=str(content["fingerprint"]),
      cells=matrix,
      problem=str(content.get("problem", "")),
    )
  except (KeyError, RecursionError, TypeError, ValueError):
    raise UserError(
      f"{path} is not a report that evaluate wrote. Give another directory."
    ) from None


def new_failures(old: Sequence[Cell], new: Sequence[Cell]) -> list[str]:
  """Returns the names of the cells that have become worse."""
  worse = {cell.name: _WORSE.get(cell.status, ()) for cell in old}
  return [cell.name for cell in new if cell.status in worse.get(cell.name, ())]


def changes(old: Sequence[Cell], new: Sequence[Cell]) -> Iterator[str]:
  """Yields lines on each cell, with the versions behind any change."""
  before = {cell.name: cell for cell in old if cell.status}
  after = {cell.name: cell for cell in new if cell.status}
  failures = new_failures(old, new)
  for name in {**after, **before}:
    if name not in before or name not in after:
      yield f"Only in the {'new' if name in after else 'old'} report: {name}"
      continue
    was, now = before[name], after[name]
    if was.reason == now.reason:
      yield f"Still {now.status}: {name}"
      continue
    change = "Fixed" if now.status == cells.OK else "Changed"
    yield f"{'New failure' if name in failures else change}: {name}"
    yield f"  was: {describe(was)}"
    yield f"  now: {describe(now)}"
    # A cell that installed nothing has only its Python.
    if min(len(was.versions), len(now.versions)) > 1:
      yield from _version_changes(was.versions, now.versions)


def _version_changes(old: dict[str, str], new: dict[str, str]) -> list[str]:
  lines = [
    f"  {name} {old.get(name, 'none')} -> {new.get(name, 'none')}"
    for name in sorted({*old, *new})
    if old.get(name) != new.get(name)
  ]
  return lines or ["  No version changed."]
