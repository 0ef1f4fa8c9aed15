"""Runs tests in a child process, so that no way of ending can pass for success.

A test can exit with status 0, crash, or hang until Bazel's timeout. The child
therefore keeps a journal of its cases and its verdict, and the parent believes
the journal. If the child did not finish, the parent writes `test.xml` from it.
"""

from __future__ import annotations

import faulthandler
import json
import os
import re
import signal
import sys
import tempfile
from typing import Any, Callable, Union
from xml.etree import ElementTree

from ipu_tensorflow_addons._support import isolation

# What `sys.exit` takes: a status, or a message that says why the tests fail.
Verdict = Union[int, str]

_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Journal:
  """A record of the child's progress, which outlasts a crash."""

  def __init__(self) -> None:
    self._file = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
    self._parent = os.getpid()

  def start_case(self, name: str) -> None:
    self._write(start=name)

  def note_problem(self, tag: str, text: str) -> None:
    """Adds JUnit's `failure` or `skipped` to the case that is running."""
    self._write(tag=tag, text=text)

  def finish_case(self) -> None:
    self._write(finish=True)

  def conclude(self, verdict: Verdict) -> None:
    self._write(verdict=verdict)

  def read(self) -> list[dict[str, Any]]:
    with self._file:
      self._file.seek(0)
      lines = self._file.read().split(b"\n")
    return [json.loads(line) for line in lines[:-1]]

  def _write(self, **entry: Any) -> None:
    if os.getppid() == self._parent:  # Not in a process that a test forked.
      self._file.write(json.dumps(entry).encode() + b"\n")


def _show_the_stack_when_terminated() -> None:
  # A copy of the descriptor, which pytest's capturing leaves alone.
  faulthandler.register(signal.SIGTERM, os.dup(2), chain=True)
  os.register_at_fork(
    after_in_child=lambda: faulthandler.unregister(signal.SIGTERM)
  )


def _wait(child: int) -> tuple[int, bool]:
  """Returns the child's status, and whether this process was told to stop."""
  stopped = False
  # If a test has taken over SIGTERM, pytest shows the stack on SIGABRT.
  escalation = iter([signal.SIGTERM, signal.SIGABRT])

  def stop(*_: Any) -> None:
    nonlocal stopped
    if not stopped:
      # Bazel signals the child too. A second signal would cut its stack short.
      signal.setitimer(signal.ITIMER_REAL, 0.5, 3)
    stopped = True

  signal.signal(
    signal.SIGALRM, lambda *_: os.kill(child, next(escalation, signal.SIGKILL))
  )
  signal.signal(signal.SIGTERM, stop)
  signal.signal(signal.SIGINT, stop)
  _, status = os.waitpid(child, 0)
  signal.setitimer(signal.ITIMER_REAL, 0)
  if os.WIFSIGNALED(status):
    return -os.WTERMSIG(status), stopped
  return os.WEXITSTATUS(status), stopped


def _write_xml(
  path: str, test_file: str, entries: list[dict[str, Any]], problem: str
) -> None:
  """Writes the cases so far, and blames the one that was running."""
  root = ElementTree.Element("testsuites")
  suite = ElementTree.SubElement(root, "testsuite", name=test_file)

  def add_case(name: str) -> ElementTree.Element:
    return ElementTree.SubElement(
      suite, "testcase", classname=test_file, name=name
    )

  running = None
  for entry in entries:
    if "start" in entry:
      running = add_case(entry["start"])
    elif "tag" in entry and running is not None:
      ElementTree.SubElement(running, entry["tag"]).text = entry["text"]
    elif "finish" in entry:
      running = None
  blamed = add_case(test_file) if running is None else running
  ElementTree.SubElement(blamed, "error", message=problem)
  suite.set("tests", str(len(suite)))
  for count, tag in [
    ("errors", "error"),
    ("failures", "failure"),
    ("skipped", "skipped"),
  ]:
    suite.set(count, str(len(suite.findall(f"testcase[{tag}]"))))
  with open(path, "w", encoding="utf-8") as file:
    file.write(_NOT_IN_XML.sub("?", ElementTree.tostring(root, "unicode")))


def supervise(test_file: str, work: Callable[[Journal], Verdict]) -> Verdict:
  """Returns the verdict of `work` in a child, or why there is none."""
  journal = Journal()
  child = os.fork()
  if not child:
    _show_the_stack_when_terminated()
    journal.conclude(work(journal))
    sys.exit()

  status, stopped = _wait(child)
  entries = journal.read()
  concluded = bool(entries) and "verdict" in entries[-1]
  if concluded and not status and not stopped:
    return entries[-1]["verdict"]
  end = (
    "timed out or was interrupted"
    if stopped
    else isolation.describe_end(status)
  )
  when = "after" if concluded else "before"
  problem = f"The process {end} {when} its tests had finished."
  if "XML_OUTPUT_FILE" in os.environ:
    _write_xml(os.environ["XML_OUTPUT_FILE"], test_file, entries, problem)
  print()  # pytest may be in the middle of a line.
  return problem
