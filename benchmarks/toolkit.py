"""Times the toolkit's commands in this checkout, and prints medians."""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Sequence

from ipu_tensorflow_addons.sdk import stack

_ALL_TESTS = "//ipu_tensorflow_addons:all_tests"
_WHEEL = "//ipu_tensorflow_addons/tools/pip_package:build_pip_package"
_TRIVIAL = "//benchmarks:trivial_test"


def _seconds(command: Sequence[str]) -> float:
  start = time.perf_counter()
  subprocess.run(command, capture_output=True, check=True)
  return time.perf_counter() - start


def _medians(repeats: int, *commands: Sequence[str]) -> list[float]:
  """Times the commands in turn, after a round that warms their caches."""
  rounds = [list(map(_seconds, commands)) for _ in range(1 + repeats)]
  return [statistics.median(times) for times in zip(*rounds[1:])]


def main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument("--repeats", type=int, default=11)
  repeats = parser.parse_args().repeats
  os.chdir(os.environ["BUILD_WORKSPACE_DIRECTORY"])
  print(f"{stack.describe()}, {os.cpu_count()} cores, {repeats} repeats")

  def report(
    what: str, seconds: float, peer: str, peers_seconds: float
  ) -> None:
    print(
      f"{what:<26}{seconds:5.2f} s   {seconds / peers_seconds:5.2f} times "
      f"{peer} ({peers_seconds:.2f} s)"
    )

  test = ["tools/bazel", "test"]
  cached, one_cached = _medians(repeats, [*test, _ALL_TESTS], [*test, _TRIVIAL])
  report("all_tests, cached", cached, "one cached test", one_cached)

  with tempfile.TemporaryDirectory() as scratch:
    pip_wheel = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation"]
    ours, pips = _medians(
      repeats,
      ["tools/bazel", "run", _WHEEL, "--", scratch],
      [*pip_wheel, "--wheel-dir", scratch, f"git+file://{os.getcwd()}"],
    )
  report("wheel, warm", ours, "pip wheel", pips)

  # A cached run is Bazel's own fixed cost. The rest is that of one more test:
  # the sandbox, our launcher, the runner and the test itself.
  rerun, fixed, direct = _medians(
    repeats,
    [*test, "--nocache_test_results", _TRIVIAL],
    [*test, _TRIVIAL],
    [sys.executable, "benchmarks/trivial_test.py"],
  )
  report("a trivial test", rerun - fixed, "its file run directly", direct)
  print(f"{'  of which overhead':<26}{rerun - fixed - direct:5.2f} s")


if __name__ == "__main__":
  main()
