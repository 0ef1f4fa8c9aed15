"""Prints passed, failed or skipped for each test case in a report.

The report is a JUnit XML file, or a JSON file of Bazel's build events.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Iterator
from urllib import parse
from xml.etree import ElementTree


def _junit_files(report: Path) -> Iterator[Path]:
  if report.suffix == ".xml":
    yield report
    return
  for line in report.read_text().splitlines():
    result = json.loads(line).get("testResult", {})
    for output in result.get("testActionOutput", []):
      if output["name"] == "test.xml":
        yield Path(parse.unquote(parse.urlparse(output["uri"]).path))


def _outcome(case: ElementTree.Element) -> str:
  parts = {part.tag for part in case}
  if parts & {"error", "failure"}:
    return "failed"
  return "skipped" if "skipped" in parts else "passed"


if __name__ == "__main__":
  for junit_file in _junit_files(Path(sys.argv[1])):
    for case in ElementTree.parse(junit_file).iter("testcase"):
      print(_outcome(case))
