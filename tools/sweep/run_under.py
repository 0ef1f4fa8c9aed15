"""Reserves IPUs for a test whose rule knows nothing of us, and runs it.

Usage: run_under.py PLAN_FILE COMMAND...

The sweep gives this script to Bazel as --run_under, so it starts every test.
The plan is JSON: `tests` has the number of IPUs to reserve for each one, by
label, and `variables` has what launcher.sh would have set.
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

_PLUGIN = "ipu_tensorflow_addons.testing.plugin"


def main() -> None:
  plan_file, *command = sys.argv[1:]
  plan = json.loads(Path(plan_file).read_bytes())
  size = plan["tests"].get(os.environ["TEST_TARGET"].lstrip("@"))
  if size is None:  # It reserves its own.
    os.execvp(command[0], command)

  # A `py_test` runs the `python3` that it finds, which has to be the configured
  # one for it to have TensorFlow.
  os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
  os.environ.update(plan["variables"])
  # If it calls pytest, its marks must count although no wheel is installed.
  plugins = filter(None, [os.environ.get("PYTEST_PLUGINS"), _PLUGIN])
  os.environ["PYTEST_PLUGINS"] = ",".join(plugins)
  sys.path.insert(0, str(Path(__file__).parents[2]))
  from ipu_tensorflow_addons.testing import reservation

  reservation.run_program(size, command)


if __name__ == "__main__":
  main()
