"""Shows a sweep's results as they come, and on a terminal, the busy IPUs."""

from __future__ import annotations

import os
import shutil
import sys
import time
from typing import Collection

from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons.pod import locks
from ipu_tensorflow_addons.pod.results import FAILED, Result
from ipu_tensorflow_addons.reporting import writing
from ipu_tensorflow_addons.sdk import hardware
from tools.sweep.ipus import Ipus

_ERASE_LINE = "\r\x1b[K"
_REFRESH_SECONDS = 0.5


def show(text: str, end: str = "\n") -> None:
  """Prints, and discards all later output once nothing is reading it.

  Ctrl-C also ends a `tee` after the sweep, which must still write its report.
  """
  try:
    print(text, end=end, flush=True)
  except OSError:
    with open(os.devnull, "w") as nowhere:
      os.dup2(nowhere.fileno(), sys.stdout.fileno())


class Progress:
  """Prints a line for each result, above a status line on a terminal."""

  def __init__(self, results: Collection[Result], ipus: Ipus) -> None:
    self._total = len(results)
    self._done = 0
    self._ipus = ipus
    self._start = self._last_refresh = time.monotonic()

  def show_result(self, result: Result) -> None:
    """Counts a test that has been concluded, and prints its line."""
    self._done += 1
    self._show(f"[{self._done}/{self._total}]", result)

  def show_revision(self, result: Result) -> None:
    """Prints the line of a test whose result an inquiry has changed."""
    self._show("[revised]", result)

  def show_round(self, count: int) -> None:
    self.clear()
    show(f"Checking the IPUs, with {command.plural(count, 'extra run')}.")

  def _show(self, heading: str, result: Result) -> None:
    line = f"{heading} {result.status:<7} {result.label}"
    if attempts := [a for a in result.own_attempts if not a.is_excused]:
      failures = [a for a in attempts if not a.passed]
      last = (failures if result.status == FAILED and failures else attempts)[
        -1
      ]
      line += f" in {result.seconds:.1f} s"
      if last.ipu_ids:
        line += " on simulated " if last.simulated else " on "
        line += hardware.name_ipus(last.ipu_ids)
    if result.reason:
      line += f": {writing.printable(result.reason)}"
    self.clear()
    show(line)

  def refresh(self) -> None:
    """Redraws the status line, if there is a terminal and it is time to."""
    now = time.monotonic()
    if not sys.stdout.isatty() or now - self._last_refresh < _REFRESH_SECONDS:
      return
    self._last_refresh = now
    line = f"[{self._done}/{self._total}] {now - self._start:.0f} s"
    if not self._ipus.remote:
      line += f", {self._describe_busy_ipus()}"
    width = shutil.get_terminal_size().columns - 1
    show(_ERASE_LINE + line[:width], end="\r")

  def clear(self) -> None:
    """Erases the status line."""
    if sys.stdout.isatty():
      show(_ERASE_LINE, end="")

  def _describe_busy_ipus(self) -> str:
    """Returns a count and a map, such as "3 IPUs busy ##.#"."""
    busy = locks.reserved(self._ipus.ids, self._ipus.lock_directory)
    kind = "simulated IPUs" if self._ipus.simulated else "IPUs"
    chart = "".join("#" if ipu in busy else "." for ipu in self._ipus.ids)
    return f"{len(busy)} {kind} busy {chart}"
