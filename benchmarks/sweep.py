"""Times the sweep against one Bazel run for each size, on a simulated pod.

It works in a clone of this checkout's last commit.
"""

from __future__ import annotations

import argparse
import math
import os
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple, Sequence

_SHARES = {1: 40, 2: 25, 4: 20, 8: 10, 16: 5}
_SIGMA = 1  # Of a duration's logarithm.
_LOAD = 'load("//tools/rules:defs.bzl", "ipu_py_test")\n'
_TARGET = (
  'ipu_py_test(name = "t{}", ipus = {}, args = ["{:.2f}"], srcs = ["none.py"], '
  'runner = "//benchmarks:hold_ipus")\n'
)


class Test(NamedTuple):
  ipus: int
  seconds: float


def _mix(seed: int, count: int, mean: float) -> list[Test]:
  """Returns tests of random sizes and log-normal durations."""
  generator = random.Random(seed)
  sizes = generator.choices(list(_SHARES), list(_SHARES.values()), k=count)
  mu = math.log(mean) - _SIGMA**2 / 2
  return [Test(size, generator.lognormvariate(mu, _SIGMA)) for size in sizes]


def _lower_bound(tests: Sequence[Test], pod: int) -> float:
  """Returns the seconds that no schedule on `pod` IPUs can beat."""
  work = sum(test.ipus * test.seconds for test in tests)
  return max(work / pod, *(test.seconds for test in tests))


def _seconds(*arguments: str) -> float:
  """Runs a Bazel command, and returns how long it took."""
  start = time.perf_counter()
  result = subprocess.run(
    ["tools/bazel", *arguments], capture_output=True, text=True
  )
  if result.returncode:
    raise SystemExit(result.stdout + result.stderr)
  return time.perf_counter() - start


def _measure(tests: Sequence[Test], pod: int) -> tuple[float, float, float]:
  """Returns the seconds of the runs by size, a first sweep, and a second."""
  targets = (_TARGET.format(i, *test) for i, test in enumerate(tests))
  Path("mix/BUILD").write_text(_LOAD + "".join(targets))
  Path(".sweep-history.sqlite").unlink(missing_ok=True)
  _seconds("build", "//mix:all", "//tools/sweep")
  by_size = sum(
    _seconds(
      "test",
      "//mix:all",
      f"--test_tag_filters=hw_poplar_test_{size}_ipus",
      f"--test_env=TF_IPU_COUNT={pod}",
      f"--jobs={pod // size}",
      # Otherwise Bazel would run no more tests at once than there are cores.
      f"--local_test_jobs={pod // size}",
    )
    for size in sorted({test.ipus for test in tests})
  )
  sweep = ("run", "//tools/sweep", "--", "//mix:all")
  return by_size, _seconds(*sweep), _seconds(*sweep)


def _clone(directory: Path, pod: int) -> None:
  """Clones the workspace, enters it, and gives it a simulated pod."""
  workspace = Path(os.environ["BUILD_WORKSPACE_DIRECTORY"])
  subprocess.run(["git", "clone", "-q", workspace, directory], check=True)
  os.chdir(directory)
  shutil.copy(workspace / ".bazelrc.user", directory)
  with open(".bazelrc.user", "a") as options:
    print(f"\nbuild --define=ipu_addons_simulated_ipus={pod}", file=options)
    print("build --test_timeout=1200", file=options)
  Path("mix").mkdir()
  Path("mix/none.py").touch()


def main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument("--ipus", type=int, default=16)
  parser.add_argument("--tests", type=int, default=60)
  parser.add_argument("--mean", type=float, default=6, help="a test's seconds")
  parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
  options = parser.parse_args()
  print(f"{options.ipus} simulated IPUs, {os.cpu_count()} cores")
  with tempfile.TemporaryDirectory() as scratch:
    _clone(Path(scratch), options.ipus)
    try:
      for seed in options.seeds:
        tests = _mix(seed, options.tests, options.mean)
        bound = _lower_bound(tests, options.ipus)
        by_size, *sweeps = _measure(tests, options.ipus)
        print(f"Seed {seed}: the lower bound is {bound:.1f} s")
        names = ("runs by size", "first sweep", "second sweep")
        for name, seconds in zip(names, (by_size, *sweeps)):
          print(
            f"  {name:<13}{seconds:7.1f} s {seconds / bound:5.2f} times the "
            f"bound {seconds / by_size:5.2f} times the runs by size",
            flush=True,
          )
    finally:
      _seconds("clean", "--expunge")


if __name__ == "__main__":
  main()
