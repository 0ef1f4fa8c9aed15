"""Usage: worker.py CONTENDER ROW. Runs one contender on one row.

It reads a command from each line of its input, and answers with a line of JSON.
A process of its own keeps its memory and its threads apart from others'.
"""

from __future__ import annotations

import ctypes
import gc
import importlib
import json
import re
import statistics
import sys
import time
from pathlib import Path
from typing import Any, Callable

import numpy as np

from benchmarks.speed import workloads

_TURN_SECONDS = 0.15
_SAMPLE_SIZE = 2000


def _forget_peak() -> None:
  """Resets the kernel's record of this process's peak memory."""
  ctypes.CDLL(None).malloc_trim(0)
  Path("/proc/self/clear_refs").write_text("5")


def _seconds(step: Callable[[], Any]) -> float:
  start = time.perf_counter()
  step()
  return time.perf_counter() - start


def _sample(result: Any) -> list[float]:
  """Returns some of an array's elements, the same ones in each process."""
  values = np.ravel(result)
  places = np.random.default_rng(0).integers(values.size, size=_SAMPLE_SIZE)
  return values[places[: values.size]].tolist()


class _Worker:
  """One contender on one row. Each public method is a command."""

  def __init__(self, contender: str, row: workloads.Row) -> None:
    self._contender, self._row = contender, row
    module = "torch_steps" if contender == "pytorch" else "keras_steps"
    gc.disable()  # It would only slow the import.
    self._steps = importlib.import_module(f"benchmarks.speed.{module}")
    gc.enable()

  def ready(self) -> bool:
    """Answers once the library has been imported."""
    return True

  def start(self) -> dict[str, Any] | None:
    """Makes the first call, or returns None if there is no such step."""
    self._step = self._steps.prepare(self._contender, self._row)
    if self._step is None:
      return None
    _forget_peak()
    start = time.perf_counter()
    results = self._step()
    seconds = time.perf_counter() - start
    return {"first_call": seconds, "results": list(map(_sample, results))}

  def turn(self) -> float:
    """Returns the median seconds of the steps that fit in a turn."""
    times = [_seconds(self._step)]
    while sum(times) < _TURN_SECONDS:
      times.append(_seconds(self._step))
    return statistics.median(times)

  def memory(self) -> dict[str, float]:
    status = Path("/proc/self/status").read_text()
    return {"peak_mib": int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024}


def main() -> None:
  contender, row = sys.argv[1:]
  answers, sys.stdout = sys.stdout, sys.stderr
  worker = _Worker(contender, workloads.ROWS[int(row)])
  for line in sys.stdin:
    print(json.dumps(getattr(worker, line.strip())()), file=answers, flush=True)


if __name__ == "__main__":
  main()
