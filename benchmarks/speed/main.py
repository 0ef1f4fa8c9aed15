"""Times our layers and optimizers against stock Keras and PyTorch, on a CPU."""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from benchmarks.speed import race, report, workloads
from ipu_tensorflow_addons._support import command, files
from ipu_tensorflow_addons.reporting import writing

_PYTORCH = "torch==2.13.0"


def _arguments() -> argparse.Namespace:
  parser = command.Parser(
    "benchmarks",
    advice="See `tools/bazel run //benchmarks -- --help`.",
    description=__doc__,
  )
  add = parser.add_argument
  add("--groups", nargs="+", choices=workloads.GROUPS, default=workloads.GROUPS)
  add("--only", default="", metavar="TEXT", help="rows whose name has this")
  add("--rounds", type=command.count, default=9, help="default: %(default)s")
  add(
    "--pytorch",
    metavar="PYTHON",
    help=f"a Python with PyTorch, or `none` (default: installs {_PYTORCH})",
  )
  add(
    "--report",
    type=command.path,
    default=Path(
      os.environ.get("BUILD_WORKSPACE_DIRECTORY", ""), "speed-report"
    ),
    metavar="DIR",
    help="where the report goes (default: speed-report, in the workspace)",
  )
  return parser.parse_args()


def _installed_pytorch() -> str:
  """Returns a Python with PyTorch, which it installs if it must."""
  cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
  prefix = Path(cache, "ipu_tensorflow_addons", _PYTORCH.replace("==", "-"))
  python, done = str(prefix / "bin/python"), prefix / "installed"
  if not done.exists():
    command.say(f"Installing {_PYTORCH} into {prefix}")
    for step in (
      [sys.executable, "-m", "venv", "--clear", str(prefix)],
      [python, "-m", "pip", "install", "--quiet", _PYTORCH, "numpy"],
    ):
      if subprocess.call(step, env={**os.environ, "PYTHONPATH": ""}):
        raise command.UserError(
          "PyTorch did not install, for the reason above. Give --pytorch a "
          "Python that has it, or `none`."
        )
    done.touch()
  return python


def _machine() -> str:
  names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
  return ", ".join([*names[:1], f"{len(os.sched_getaffinity(0))} cores"])


def _rows_with_peers() -> list[workloads.Row]:
  """Returns the rows whose work the installed Keras can do."""
  is_keras_3 = int(metadata.version("keras").split(".")[0]) >= 3
  return [
    row
    for row in workloads.ROWS
    if is_keras_3 or row.name not in workloads.NOT_IN_KERAS_2
  ]


def main() -> None:
  arguments = _arguments()
  rows = [
    row
    for row in _rows_with_peers()
    if row.group in arguments.groups
    and arguments.only.lower() in row.name.lower()
  ]
  if not rows:
    names = "; ".join(dict.fromkeys(row.name for row in _rows_with_peers()))
    raise command.UserError(f"No row matches --only. The names are: {names}.")
  directory = writing.prepare(arguments.report)
  pythons = dict.fromkeys(["ours", "keras", "keras_xla"], sys.executable)
  if arguments.pytorch != "none":
    pythons["pytorch"] = arguments.pytorch or _installed_pytorch()
  limits = json.loads(
    subprocess.check_output(
      [sys.executable, "-m", "benchmarks.speed.limits"], env=race.ENVIRONMENT
    )
  )

  entries: list[report.Entry] = []
  whole = {
    "version": report.VERSION,
    "machine": _machine(),
    "limits": limits,
    "rows": entries,
  }
  for number, row in enumerate(rows, 1):
    command.say(f"[{number}/{len(rows)}] {row.group}: {row.name}")
    plain = {"plain": sys.executable} if row.group == "main" else {}
    figures = race.run(row, {**pythons, **plain}, arguments.rounds)
    entries.append(report.entry(row, figures, limits))
    # After each row, so that an interruption loses little.
    for name, content in {
      "report.json": json.dumps(whole, indent=1).encode(),
      "table.md": report.table(entries).encode(),
      "plot.png": report.plot(entries, _machine()),
    }.items():
      files.write_atomically(directory / name, content)
  print(report.table(entries))
  print(
    f"These are CPU figures, from {_machine()}, whose limits are "
    f"{limits['flops_per_second'] / 1e9:.0f} GFLOP/s and "
    f"{limits['bytes_per_second'] / 1e9:.0f} GB/s. See {directory}"
  )


if __name__ == "__main__":
  command.run("benchmarks", main)
