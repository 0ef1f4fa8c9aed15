"""Writes a sweep's report.json, and junit.xml and index.html from it."""

from __future__ import annotations

import collections
import dataclasses
import json
import re
from pathlib import Path
from typing import Any, Collection, Dict, Sequence
from xml.etree import ElementTree

import jinja2

from tools.sweep import results
from tools.sweep.results import Result
from tools.toolbox import files

Report = Dict[str, Any]

_VERSION = 1
_STATUSES = (results.PASSED, results.FLAKY, results.FAILED, results.NOT_RUN)
_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_NOT_IN_XML = re.compile("[\0-\b\v\f\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
  return _NOT_IN_XML.sub("\ufffd", _COLOURS.sub("", text))


def name_ipus(ids: Sequence[int]) -> str:
  if len(ids) == 1:
    return f"IPU {ids[0]}"
  firsts = [ipu for ipu in ids if ipu - 1 not in ids]
  lasts = [ipu for ipu in ids if ipu + 1 not in ids]
  runs = (f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts))
  return f"IPUs {', '.join(runs)}"


def compose(
  outcomes: Collection[Result], start: float, end: float, **facts: Any
) -> Report:
  """Returns the content of report.json."""
  attempts = [a for result in outcomes for a in result.attempts if a.pod]
  pods = {attempt.pod: attempt for attempt in attempts}
  offered = (end - start) * sum(len(a.pod_ipus) for a in pods.values())
  used = sum((a.end - a.start) * len(a.ipu_ids) for a in attempts)
  counts = collections.Counter(result.status for result in outcomes)
  simulated = facts.pop("simulated") or any(a.simulated for a in attempts)
  return {
    "version": _VERSION,
    **facts,
    "simulated": simulated,
    "start": start,
    "end": end,
    "utilisation": used / offered if offered else 0,
    "counts": {status: counts[status] for status in _STATUSES},
    "pods": [
      {"name": name, "ipu_ids": list(a.pod_ipus), "simulated": a.simulated}
      for name, a in sorted(pods.items())
    ],
    "targets": [_target(result) for result in outcomes],
  }


def _target(result: Result) -> dict[str, Any]:
  attempts = [dataclasses.asdict(attempt) for attempt in result.attempts]
  for attempt in attempts:
    del attempt["pod_ipus"]
  return {
    "label": result.label,
    "ipus": result.ipus,
    "status": result.status,
    "reason": result.reason,
    "start": min((a["start"] for a in attempts), default=None),
    "end": max((a["end"] for a in attempts), default=None),
    "seconds": result.seconds,
    "ipu_ids": sorted({ipu for a in attempts for ipu in a["ipu_ids"]}),
    "attempts": attempts,
  }


def summary(report: Report) -> str:
  counts = ", ".join(f"{n} {status}" for status, n in report["counts"].items())
  return f"{counts}, in {report['end'] - report['start']:.1f} s"


def _junit(report: Report) -> bytes:
  root = ElementTree.Element("testsuites")
  suite = ElementTree.SubElement(
    root,
    "testsuite",
    name="sweep (simulated)" if report["simulated"] else "sweep",
    tests=str(len(report["targets"])),
    failures=str(report["counts"][results.FAILED]),
    skipped=str(report["counts"][results.NOT_RUN]),
    time=f"{report['end'] - report['start']:.3f}",
  )
  # flakyFailure is Maven's, and the CI servers that know of flakiness read it.
  tags = {
    results.FAILED: "failure",
    results.FLAKY: "flakyFailure",
    results.NOT_RUN: "skipped",
  }
  for target in report["targets"]:
    package, _, name = printable(target["label"]).partition(":")
    seconds = f"{target['seconds']:.3f}"
    case = ElementTree.SubElement(
      suite, "testcase", classname=package, name=name, time=seconds
    )
    if target["status"] in tags:
      detail = ElementTree.SubElement(
        case, tags[target["status"]], message=printable(target["reason"])
      )
      detail.text = printable("".join(a["log"] for a in target["attempts"]))
  return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _page(report: Report) -> bytes:
  pages = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
  )
  pages.filters["name_ipus"] = name_ipus
  page = pages.get_template("index.html.jinja")
  return printable(page.render(report, summary=summary(report))).encode()


def write(report: Report, directory: Path) -> None:
  contents = {
    "report.json": json.dumps(report, indent=1).encode(),
    "junit.xml": _junit(report),
    "index.html": _page(report),
  }
  for name, content in contents.items():
    files.write_atomically(directory / name, content)
