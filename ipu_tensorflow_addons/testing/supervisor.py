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

from ipu_tensorflow_addons._support import isolation, processes

# What `sys.exit` takes: a status, or a message that says why the tests fail.
Verdict = Union[int, str]

# A stopped child gets a first signal after the grace, and then harsher ones.
_GRACE_SECONDS = 0.5
_RETRY_SECONDS = 3

_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Journal:
  """A record of the child's progress, which outlasts a crash."""

  def __init__(self) -> None:
    self._file = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
    self._parent = os.getpid()

  def start_case(self, test_file: str, name: str) -> None:
    self._write(start=name, file=test_file)

  def note_problem(self, tag: str, text: str) -> None:
    """Adds JUnit's `failure` or `skipped` to the case that is running."""
    self._write(tag=tag, text=text)

  def finish_case(self) -> None:
    self._write(finish=True)

  def conclude(self, verdict: Verdict) -> None:
    """Records the verdict, as the last entry of a run that finished."""
    self._write(verdict=verdict)

  def read(self) -> list[dict[str, Any]]:
    """Returns the entries that were written whole, and closes the journal."""
    with self._file:
      self._file.seek(0)
      lines = self._file.read().split(b"\n")
    return [json.loads(line) for line in lines[:-1]]

  def _write(self, **entry: Any) -> None:
    if os.getppid() == self._parent:  # Not in a process that a test forked.
      self._file.write(json.dumps(entry).encode() + b"\n")


def _show_the_stack_when_terminated() -> None:
  """Makes this process print every thread's stack when Bazel times it out."""
  # A copy of the descriptor, which pytest's capturing leaves alone.
  faulthandler.register(signal.SIGTERM, os.dup(2), chain=True)
  os.register_at_fork(
    after_in_child=lambda: faulthandler.unregister(signal.SIGTERM)
  )


def _wait(child: int) -> tuple[int, bool]:
  """Waits for the child, and ends it if this process is told to stop.

  Returns:
    The child's status, as `subprocess` gives it, and whether it was stopped.
  """
  stopped = False
  # If a test has taken over SIGTERM, pytest shows the stack on SIGABRT.
  escalation = iter([signal.SIGTERM, signal.SIGABRT])

  def stop(*_: object) -> None:
    nonlocal stopped
    if not stopped:
      # Bazel signals the child too. A second signal would cut its stack short.
      signal.setitimer(signal.ITIMER_REAL, _GRACE_SECONDS, _RETRY_SECONDS)
    stopped = True

  def escalate(*_: object) -> None:
    os.kill(child, next(escalation, signal.SIGKILL))

  signal.signal(signal.SIGALRM, escalate)
  signal.signal(signal.SIGTERM, stop)
  signal.signal(signal.SIGINT, stop)
  status = processes.wait(child)
  signal.setitimer(signal.ITIMER_REAL, 0)
  return status, stopped


def _write_xml(
  path: str, title: str, entries: list[dict[str, Any]], problem: str
) -> None:
  """Writes the cases so far, and blames the one that was running."""
  root = ElementTree.Element("testsuites")
  suite = ElementTree.SubElement(root, "testsuite", name=title)

  def add_case(file: str, name: str) -> ElementTree.Element:
    return ElementTree.SubElement(suite, "testcase", classname=file, name=name)

  running = None
  for entry in entries:
    if "start" in entry:
      running = add_case(entry["file"], entry["start"])
    elif "tag" in entry and running is not None:
      ElementTree.SubElement(running, entry["tag"]).text = entry["text"]
    elif "finish" in entry:
      running = None
  blamed = add_case(title, title) if running is None else running
  ElementTree.SubElement(blamed, "error", message=problem)
  suite.set("tests", str(len(suite)))
  for attribute, tag in [
    ("errors", "error"),
    ("failures", "failure"),
    ("skipped", "skipped"),
  ]:
    suite.set(attribute, str(len(suite.findall(f"testcase[{tag}]"))))
  with open(path, "w", encoding="utf-8") as file:
    file.write(_NOT_IN_XML.sub("?", ElementTree.tostring(root, "unicode")))


def supervise(title: str, work: Callable[[Journal], Verdict]) -> Verdict:
  """Runs `work` in a child process, and returns its verdict.

  Args:
    title: The name of the tests, for the `test.xml` of a run that is cut short.
    work: Runs the tests, and keeps the journal that it is given.

  Returns:
    What `work` returned or, if the child did not end well, how it ended.
  """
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
  if stopped:
    end = "timed out or was interrupted"
  else:
    end = isolation.describe_end(status)
  when = "after" if concluded else "before"
  problem = f"The process {end} {when} its tests had finished."
  if "XML_OUTPUT_FILE" in os.environ:
    _write_xml(os.environ["XML_OUTPUT_FILE"], title, entries, problem)
  print()  # pytest may be in the middle of a line.
  return problem
