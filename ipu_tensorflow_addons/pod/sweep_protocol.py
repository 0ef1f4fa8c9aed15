"""What a sweep tells each of its tests, and what it is told in return.

The sweep sets two variables for the process that reserves a test's IPUs. That
process leaves a record of the reservation in the test's JUnit XML, which is the
one file that comes back from a remote worker too.
"""

from __future__ import annotations

import contextlib
import json
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

# How many of the pod's IPUs the sweep may use. The launcher looks for it too.
SWEEP_IPUS = "IPU_ADDONS_SWEEP_IPUS"
# The seconds that the sweep added to each timeout, for the wait for IPUs.
PATIENCE = "IPU_ADDONS_SWEEP_PATIENCE"

_PROPERTY = "reservation"


def read_record(results: ElementTree.Element) -> dict[str, Any] | None:
  """Returns the record in a test's XML, or None if it has none."""
  found = results.find(f"testsuite/properties/property[@name='{_PROPERTY}']")
  return None if found is None else json.loads(found.attrib["value"])


def failed_and_skipped(path: Path) -> tuple[list[str], list[str]]:
  """Names those cases of a test's XML. An expected failure is a skip there."""
  failed: list[str] = []
  skipped: list[str] = []
  with contextlib.suppress(OSError, ElementTree.ParseError):
    for case in ElementTree.parse(path).iter("testcase"):
      name = f"{case.get('classname', '')}.{case.get('name', '')}"
      tags = {part.tag for part in case}
      if "skipped" in tags or case.get("status") == "notrun":
        skipped.append(name)
      elif tags & {"failure", "error"}:
        failed.append(name)
  return failed, skipped


def write_record(
  path: Path, record: dict[str, Any], label: str, passed: bool
) -> None:
  """Adds a record to a test's XML file.

  Args:
    path: The file. If the test wrote none, it gets one case, as under Bazel.
    record: What `read_record` is to return.
    label: The test's label, which names that case.
    passed: Whether the test passed.
  """
  try:
    results = ElementTree.parse(path).getroot()
  except (OSError, ElementTree.ParseError):
    results = ElementTree.Element("testsuite", name=label, tests="1")
    case = ElementTree.SubElement(results, "testcase", name=label)
    if not passed:
      results.set("errors", "1")
      ElementTree.SubElement(case, "error", message="See the test's log.")
  if results.tag != "testsuites":
    only_suite, results = results, ElementTree.Element("testsuites")
    results.append(only_suite)
  suite = results.find("testsuite")
  if suite is None:
    suite = ElementTree.SubElement(results, "testsuite")
  properties = ElementTree.Element("properties")
  ElementTree.SubElement(
    properties, "property", name=_PROPERTY, value=json.dumps(record)
  )
  suite.insert(0, properties)
  ElementTree.ElementTree(results).write(path, "utf-8")
