"""Times the sweep and its peers on one mix of tests, on a simulated pod.

The tests only sleep, under the runner that every `ipu_py_test` gets. It works
in a clone of this checkout's last commit.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable, NamedTuple, Sequence

from benchmarks import mixes
from ipu_tensorflow_addons.pod.simulated_sweeps import Test

_LOAD = 'load("//tools/rules:defs.bzl", "ipu_py_test")\n'
_TARGET = (
  'ipu_py_test(name = "t{}", ipus = {}, env = {{"SECONDS_ASLEEP": "{:.2f}"}}, '
  'srcs = ["sleep_test.py"])\n'
)
_SLEEP = """import os, time
def test_sleep(): time.sleep(float(os.environ["SECONDS_ASLEEP"]))
"""
_CASE = "@pytest.mark.ipus({1})\ndef test_{0}(): time.sleep({2:.2f})\n"
_CTEST = (
  "add_test(t{0} {command})\n"
  'set_tests_properties(t{0} PROPERTIES RESOURCE_GROUPS "{1},ipus:1" '
  "COST {2:.2f})\n"
)
_MAX_WORKERS = 40
_ORDERS = 21
_IMPORT = "import tensorflow\n"
_PLUGIN = "ipu_tensorflow_addons.testing.plugin"


class Timing(NamedTuple):
  """The seconds of some commands.

  Attributes:
    whole: From the start of the first to the end of the last.
    busy: For which each of the machine's cores worked, on average.
    pod: From the first reservation to the end of the last, if that is known.
  """

  whole: float
  busy: float
  pod: float | None = None


class Mix(NamedTuple):
  """Some tests, their pod's size, and the imports with which each begins."""

  tests: Sequence[Test]
  pod: int
  imports: str


def _busy_seconds() -> float:
  """Returns the time for which the average core has worked since booting."""
  user, nice, system = Path("/proc/stat").read_text().split()[1:4]
  ticks = int(user) + int(nice) + int(system)
  return ticks / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1)


def _time(*commands: Sequence[str], report: str = "") -> Timing:
  """Runs commands in turn. `report` is the folder of any sweep's report."""
  start, busy_before = time.perf_counter(), _busy_seconds()
  for command in commands:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
      raise SystemExit(result.stdout + result.stderr)
  timing = Timing(time.perf_counter() - start, _busy_seconds() - busy_before)
  if not report:
    return timing
  targets = json.loads(Path(report, "report.json").read_bytes())["targets"]
  span = max(t["end"] for t in targets) - min(t["start"] for t in targets)
  return timing._replace(pod=span)


def _build(mix: Mix) -> None:
  targets = (_TARGET.format(i, *test) for i, test in enumerate(mix.tests))
  Path("mix/BUILD").write_text(_LOAD + "".join(targets))
  Path("mix/sleep_test.py").write_text(mix.imports + _SLEEP)
  _time(["tools/bazel", "build", "//mix:all", "//tools/sweep"])


def _twice(name: str, run: Callable[[], Timing]) -> dict[str, Timing]:
  """Times a front end with no history, and then with that of its first run."""
  for folder in (".", "cases"):
    Path(folder, ".sweep-history.sqlite").unlink(missing_ok=True)
  return {f"{name}, first": run(), f"{name}, second": run()}


def _sweep(mix: Mix) -> dict[str, Timing]:
  _build(mix)
  command = ["tools/bazel", "run", "//tools/sweep", "--", "//mix:all"]
  return _twice("sweep", lambda: _time(command, report="sweep-report"))


def _five_runs(mix: Mix) -> dict[str, Timing]:
  _build(mix)
  commands = [
    [
      "tools/bazel",
      "test",
      "//mix:all",
      f"--test_tag_filters=hw_poplar_test_{size}_ipus",
      f"--test_env=TF_IPU_COUNT={mix.pod}",
      f"--jobs={mix.pod // size}",
      # Otherwise Bazel would run no more tests at once than there are cores.
      f"--local_test_jobs={mix.pod // size}",
    ]
    for size in sorted({test.ipus for test in mix.tests})
  ]
  return {"five runs": _time(*commands)}


def _pytest(mix: Mix) -> dict[str, Timing]:
  cases = (_CASE.format(i, *test) for i, test in enumerate(mix.tests))
  source = f"{mix.imports}import time, pytest\n{''.join(cases)}"
  Path("cases/test_sleep.py").write_text(source)
  Path("cases/pytest.ini").touch()
  command = [sys.executable, "-m", "pytest", "-p", _PLUGIN, "cases"]
  workers = min(mix.pod, _MAX_WORKERS)
  command += [f"--simulate-ipus={mix.pod}", f"--numprocesses={workers}"]
  command += ["--ipu-report=cases/report"]
  return _twice("pytest", lambda: _time(command, report="cases/report"))


def _ctest(mix: Mix) -> dict[str, Timing]:
  """Gives CTest the costs, and a bare `sleep` wherever that will do."""

  def entry(index: int, test: Test) -> str:
    command = f"sleep {test.seconds:.2f}"
    if mix.imports:
      script = f"{mix.imports}import time; time.sleep({test.seconds:.2f})"
      command = f'"{sys.executable}" -c "{script}"'
    return _CTEST.format(index, *test, command=command)

  entries = (entry(index, test) for index, test in enumerate(mix.tests))
  Path("cases/CTestTestfile.cmake").write_text("".join(entries))
  ipus = [{"id": str(ipu)} for ipu in range(mix.pod)]
  pod = {"version": {"major": 1, "minor": 0}, "local": [{"ipus": ipus}]}
  spec = Path("cases/pod.json").absolute()
  spec.write_text(json.dumps(pod))
  command = ["ctest", "--test-dir", "cases", "--parallel", str(mix.pod)]
  return {"CTest": _time([*command, "--resource-spec-file", str(spec)])}


def _blind(mix: Mix) -> dict[str, Timing]:
  """Calculates what the order of arrival costs a sweep that has no history."""
  times = sorted(
    mixes.blind_seconds(mix.tests, mix.pod, seed) for seed in range(_ORDERS)
  )
  picks = {"least": times[0], "median": times[_ORDERS // 2], "most": times[-1]}
  return {
    f"blind, {name}": Timing(seconds, 0) for name, seconds in picks.items()
  }


_RUNNERS = {
  "blind": _blind,
  "sweep": _sweep,
  "pytest": _pytest,
  "ctest": _ctest,
  "five-runs": _five_runs,
}


def _clone(directory: Path, pod: int) -> None:
  """Clones the workspace, enters it, and gives it a simulated pod."""
  workspace = Path(os.environ["BUILD_WORKSPACE_DIRECTORY"])
  subprocess.run(["git", "clone", "-q", workspace, directory], check=True)
  os.chdir(directory)
  os.environ["PYTHONPATH"] = str(directory)
  os.environ["IPU_ADDONS_POD"] = str(directory.with_name("pod"))
  shutil.copy(workspace / ".bazelrc.user", directory)
  with open(".bazelrc.user", "a") as options:
    print(f"\nbuild --define=ipu_addons_simulated_ipus={pod}", file=options)
    print("build --test_timeout=1200", file=options)
  Path("mix").mkdir()
  Path("cases").mkdir()


def _parse() -> argparse.Namespace:
  parser = argparse.ArgumentParser(description=__doc__)
  add = parser.add_argument
  add("--ipus", type=int, default=16)
  add("--tests", type=int, default=60)
  add("--mean", type=float, default=6, help="a test's seconds")
  add("--seeds", type=int, nargs="+", default=[0, 1, 2])
  add("--tensorflow", action="store_true", help="have each test import it")
  add("--runners", nargs="+", choices=_RUNNERS, default=list(_RUNNERS))
  return parser.parse_args()


def main() -> None:
  options = _parse()
  print(f"{options.ipus} simulated IPUs, {os.cpu_count()} cores")
  with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
    _clone(Path(scratch, "clone"), options.ipus)
    try:
      for seed in options.seeds:
        tests = mixes.mix(seed, options.tests, options.mean, options.ipus)
        mix = Mix(tests, options.ipus, _IMPORT if options.tensorflow else "")
        bound = mixes.lower_bound(tests, options.ipus)
        print(f"Seed {seed}, in times the lower bound of {bound:.1f} s:")
        for runner in options.runners:
          for name, timing in _RUNNERS[runner](mix).items():
            figures = "  ".join(
              f"{field} {seconds / bound:.3f}"
              for field, seconds in timing._asdict().items()
              if seconds is not None
            )
            print(f"  {name:<16}{figures}", flush=True)
    finally:
      _time(["tools/bazel", "clean", "--expunge"])


if __name__ == "__main__":
  main()
