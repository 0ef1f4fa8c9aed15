"""Shows a sweep's results as they come, and on a terminal, the busy IPUs."""

from __future__ import annotations

import os
import shutil
import sys
import time
from typing import Collection

from ipu_tensorflow_addons.pod import locks
from tools.reporting import writing
from tools.sweep import report
from tools.sweep.ipus import Ipus
from tools.sweep.results import Result

_ERASE_LINE = "\r\x1b[K"
_REFRESH_SECONDS = 0.5


def show(text: str, end: str = "\n") -> None:
  """Prints, if anyone still reads. Ctrl-C also ends the `tee` after a sweep."""
  try:
    print(text, end=end, flush=True)
  except OSError:
    with open(os.devnull, "w") as nowhere:
      os.dup2(nowhere.fileno(), sys.stdout.fileno())


class Progress:
  def __init__(self, results: Collection[Result], ipus: Ipus) -> None:
    self._total = len(results)
    self._done = 0
    self._kind = "simulated IPUs" if ipus.simulated else "IPUs"
    self._ipus = [] if ipus.remote else ipus.ids
    self._start = self._refreshed = time.monotonic()

  def concluded(self, result: Result) -> None:
    self._done += 1
    line = f"[{self._done}/{self._total}] {result.status:<7} {result.label}"
    if result.attempts:
      last = result.attempts[-1]
      line += f" in {result.seconds:.1f} s"
      if last.ipu_ids:
        line += f" on {'simulated ' * last.simulated}"
        line += report.name_ipus(last.ipu_ids)
    if result.reason:
      line += f": {writing.printable(result.reason)}"
    self.clear()
    show(line)

  def refresh(self) -> None:
    now = time.monotonic()
    if not sys.stdout.isatty() or now - self._refreshed < _REFRESH_SECONDS:
      return
    self._refreshed = now
    line = f"[{self._done}/{self._total}] {now - self._start:.0f} s"
    if self._ipus:
      busy = locks.reserved(self._ipus)
      line += f", {len(busy)} {self._kind} busy "
      line += "".join("#" if ipu in busy else "." for ipu in self._ipus)
    width = shutil.get_terminal_size().columns - 1
    show(_ERASE_LINE + line[:width], end="\r")

  def clear(self) -> None:
    if sys.stdout.isatty():
      show(_ERASE_LINE, end="")
