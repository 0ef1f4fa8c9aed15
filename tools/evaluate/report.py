"""Writes an evaluation's report, reads one, and compares two."""

from __future__ import annotations

import collections
import dataclasses
import json
from pathlib import Path
from typing import Iterator, Sequence

from tools.evaluate import cells
from tools.evaluate.cells import Cell
from tools.evaluate.job import Job
from tools.reporting import writing
from tools.toolbox.command import UserError

_VERSION = 1
_MAX_BYTES = 256 * 2**20
_TEMPLATE = Path(__file__).with_name("index.html.jinja")
_STATUSES = (cells.OK, cells.FAIL, cells.SKIP, cells.KILL)
_WORSE = {
  cells.OK: (cells.SKIP, cells.FAIL, cells.KILL),
  cells.SKIP: (cells.FAIL, cells.KILL),
}
_OUTCOMES = {
  cells.FAIL: writing.FAILURE,
  cells.KILL: writing.FAILURE,
  cells.SKIP: writing.SKIPPED,
  "": writing.SKIPPED,
}


def summary(matrix: Sequence[Cell]) -> str:
  counts = collections.Counter(cell.status for cell in matrix)
  parts = [f"{counts[status]} {status}" for status in _STATUSES]
  return ", ".join(parts + [f"{counts['']} not run"] * bool(counts[""]))


def describe(cell: Cell) -> str:
  detail = f". {cell.detail}" if cell.detail else ""
  return writing.printable(f"{cell.status}, {cell.reason}{detail}")


def write(job: Job, matrix: Sequence[Cell], directory: Path) -> None:
  facts = {"package": job.title, "test": job.test}
  content = {
    "version": _VERSION,
    **facts,
    "fingerprint": job.fingerprint,
    "cells": [dataclasses.asdict(cell) for cell in matrix],
  }
  cases = [
    writing.Case(
      job.title,
      cell.name,
      cell.seconds,
      _OUTCOMES.get(cell.status),
      describe(cell) if cell.status else "not run",
      cell.log,
    )
    for cell in matrix
  ]
  xml = writing.junit("evaluate", sum(cell.seconds for cell in matrix), cases)
  html = writing.page(_TEMPLATE, **facts, cells=matrix, summary=summary(matrix))
  writing.write(directory, content, xml, html)


def read(path: Path) -> tuple[str, list[Cell]]:
  """Returns the fingerprint and cells of a report, or of its directory."""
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
    return content["fingerprint"], matrix
  except (KeyError, RecursionError, TypeError, ValueError):
    raise UserError(
      f"{path} is not a report that evaluate wrote. Give another directory."
    ) from None


def new_failures(old: Sequence[Cell], new: Sequence[Cell]) -> list[str]:
  """Returns the names of the cells that have become worse."""
  before = {cell.name: cell.status for cell in old}
  return [
    c.name for c in new if c.status in _WORSE.get(before.get(c.name, ""), ())
  ]


def changes(old: Sequence[Cell], new: Sequence[Cell]) -> Iterator[str]:
  """Yields lines on each cell, with the versions behind any change."""
  before, after = ({c.name: c for c in m if c.status} for m in (old, new))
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
  return [
    f"  {name} {old.get(name, 'none')} -> {new.get(name, 'none')}"
    for name in sorted({*old, *new})
    if old.get(name) != new.get(name)
  ] or ["  No version changed."]
