"""Writes a report as report.json, junit.xml and a self-contained index.html."""

from __future__ import annotations

import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any, Dict, NamedTuple, Sequence
from xml.etree import ElementTree

import jinja2

from tools.toolbox import files
from tools.toolbox.command import UserError

Report = Dict[str, Any]

JSON = "report.json"
# flakyFailure is Maven's, and the CI servers that know of flakiness read it.
FAILURE, FLAKY_FAILURE, SKIPPED = "failure", "flakyFailure", "skipped"

_LOG_BYTES = 100_000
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
  return _NOT_IN_XML.sub("\ufffd", _COLOURS.sub("", text))


def tail(path: Path) -> str:
  """Returns as much of a log as a report holds."""
  with open(path, "rb") as log:
    skipped = log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_BYTES))
    text = log.read().decode(errors="replace")
  return f"[{skipped} bytes are left out.]\n{text}" if skipped else text


def prepare(directory: Path) -> Path:
  """Makes sure of a report's directory, before the work that it is for."""
  try:
    directory.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=directory).close()
  except OSError as error:
    raise UserError(
      f"Cannot write a report in {directory}: {error.strerror}. Choose another "
      "--report."
    ) from None
  return directory


def junit(name: str, seconds: float, cases: Sequence[Case]) -> bytes:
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
  """Renders a template that extends page.html.jinja. Values stay text."""
  pages = jinja2.Environment(
    loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
  )
  return printable(pages.get_template(template.name).render(values)).encode()


def write(directory: Path, report: Report, xml: bytes, html: bytes) -> None:
  contents = {
    JSON: json.dumps(report, indent=1).encode(),
    "junit.xml": xml,
    "index.html": html,
  }
  for name, content in contents.items():
    files.write_atomically(directory / name, content)
