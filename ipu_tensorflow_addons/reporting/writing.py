"""Writes a report as report.json, junit.xml and a self-contained index.html."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, NamedTuple, Sequence
from xml.etree import ElementTree

import jinja2

from ipu_tensorflow_addons._support import command, files
from ipu_tensorflow_addons._support.command import UserError

# The content of report.json.
Report = Dict[str, Any]

JSON = "report.json"
JUNIT = "junit.xml"
HTML = "index.html"

# The outcomes of a JUnit case. CI servers take the flaky one from Maven.
FAILURE = "failure"
FLAKY_FAILURE = "flakyFailure"
SKIPPED = "skipped"

# Problems of a run as a whole.
UNFINISHED = "It has not finished. It is still running, or it was killed."
INTERRUPTED = "It was interrupted."

_MAX_LOG_BYTES = 100_000
_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_NOT_IN_XML = re.compile("[\0-\b\v\f\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Case(NamedTuple):
  """An entry of junit.xml. One that passed has no `outcome`."""

  group: str
  name: str
  seconds: float
  outcome: str | None
  reason: str
  log: str


def printable(text: str) -> str:
  """Removes a terminal's colours, and replaces what XML cannot hold."""
  return _NOT_IN_XML.sub("\ufffd", _COLOURS.sub("", text))


def tail(path: Path) -> str:
  """Returns the end of a log, as much of it as a report holds."""
  with open(path, "rb") as log:
    size = log.seek(0, os.SEEK_END)
    skipped = max(0, size - _MAX_LOG_BYTES)
    log.seek(skipped)
    text = log.read().decode(errors="replace")
  return f"[{skipped} bytes are left out.]\n{text}" if skipped else text


def named_directory(arguments: Sequence[str]) -> Path | None:
  """Returns the `--report` of a command line, even if the rest is wrong."""
  parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
  parser.add_argument("--report", nargs="?", type=command.path)
  directory: Path | None = parser.parse_known_args(arguments)[0].report
  return directory


def prepare(directory: Path) -> Path:
  """Makes a report's directory, checks that it can be written, and returns it.

  Call it before the work, so that a long run does not end with nowhere to
  write.
  """
  try:
    directory.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=directory).close()
  except OSError as error:
    raise UserError(
      f"Cannot write a report in {directory}: {error.strerror}. Choose another "
      "--report."
    ) from None
  return directory


@contextlib.contextmanager
def reporting_problems(write_report: Callable[[str], object]) -> Iterator[None]:
  """Keeps an earlier run's report from standing for a run that fails.

  Args:
    write_report: Writes the report so far, with the problem that it is given.
      It is called at once, since a run that is killed can write nothing later,
      and again with the cause if the block raises an exception.
  """
  write_report(UNFINISHED)
  try:
    yield
  except KeyboardInterrupt:
    write_report(INTERRUPTED)
    raise
  except Exception as error:
    write_report(str(error) or repr(error))
    raise


def junit(
  name: str, seconds: float, cases: Sequence[Case], problem: str = ""
) -> bytes:
  """Returns junit.xml. A `problem` of the whole run is a case that fails."""
  if problem:
    cases = [*cases, Case(name, "the whole run", 0, FAILURE, problem, "")]
  outcomes = [case.outcome for case in cases]
  root = ElementTree.Element("testsuites")
  suite = ElementTree.SubElement(
    root,
    "testsuite",
    name=name,
    tests=str(len(cases)),
    failures=str(outcomes.count(FAILURE)),
    skipped=str(outcomes.count(SKIPPED)),
    time=f"{seconds:.3f}",
  )
  for case in cases:
    element = ElementTree.SubElement(
      suite,
      "testcase",
      classname=printable(case.group),
      name=printable(case.name),
      time=f"{case.seconds:.3f}",
    )
    if case.outcome:
      message = printable(case.reason)
      detail = ElementTree.SubElement(element, case.outcome, message=message)
      detail.text = printable(case.log)
  return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def page(template: Path, **values: Any) -> bytes:
  """Renders a template that extends page.html.jinja, escaping the values."""
  pages = jinja2.Environment(
    loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
  )
  return printable(pages.get_template(template.name).render(values)).encode()


def write(directory: Path, report: Report, xml: bytes, html: bytes) -> None:
  """Replaces each of the three files in one step, so none is ever partial."""
  contents = {
    JSON: json.dumps(report, indent=1).encode(),
    JUNIT: xml,
    HTML: html,
  }
  for name, content in contents.items():
    files.write_atomically(directory / name, content)
