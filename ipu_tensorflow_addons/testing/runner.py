"""Runs a target's tests in the way that Bazel expects. `ipu_py_test` calls it.

Usage: runner TEST_FILE[:TEST_FILE...] IPUS [NAMES and pytest's options]

The files run in one process, so they share an import of TensorFlow. As under
plain pytest, `conftest.py`, the ini file and installed plugins apply.
"""

from __future__ import annotations

import functools
import gc
import os
import sys
from pathlib import Path
from typing import Sequence

import pytest

from ipu_tensorflow_addons._support import isolation
from ipu_tensorflow_addons.sdk import flags, hardware, stack
from ipu_tensorflow_addons.testing import (
  bazel_session,
  ipu_use,
  late_reservation,
  line_coverage,
  live_output,
  placement,
  pytest_files,
  supervisor,
  tensorflow_plugin,
)

# These hold in any repository, whatever its ini file says. A module is named
# by its path from the workspace's root, as it is in Bazel's libraries.
_PYTEST_OPTIONS = (
  "--rootdir=.",
  "--import-mode=importlib",
  "--override-ini=consider_namespace_packages=true",
  # A target's cases share one group, so the wheel's plugin has no part here.
  "-pno:ipu_tensorflow_addons.testing.plugin",
  f"-p{tensorflow_plugin.__name__}",
  "--verbose",
  "--no-header",
  "--tb=short",
  "-rs",
)


class _FreezeImports:
  """Keeps the collector off what was imported, which lasts to the end anyway.

  pytest collects garbage as it ends, and a test would hold its IPUs meanwhile.
  """

  def pytest_collection_finish(self) -> None:
    gc.freeze()


def run(
  test_files: Sequence[str],
  ipus: int,
  arguments: Sequence[str],
  journal: supervisor.Journal,
) -> supervisor.Verdict:
  """Runs the tests of these files in this process, and returns the verdict."""
  try:
    flags.check()
    if ipus:
      placement.claim_ipus(ipus)
      # The SDK's decorators skip every hardware test unless this is set.
      os.environ[hardware.IPU_COUNT] = str(hardware.count_ipus())
  except (placement.NoHardwareError, ValueError) as error:
    print(f"stack: {stack.describe()}\ndevice: none", flush=True)
    return str(error)
  print(*placement.header(), sep="\n", flush=True)
  if problems := pytest_files.problems(test_files):
    return "\n".join(problems)

  options = list(_PYTEST_OPTIONS)
  if "XML_OUTPUT_FILE" in os.environ:
    options.append(f"--junitxml={os.environ['XML_OUTPUT_FILE']}")
  if "TEST_TMPDIR" in os.environ:
    options.append(f"--basetemp={os.environ['TEST_TMPDIR']}/pytest")
  session = bazel_session.BazelSession(test_files, journal)
  # Of hooks that go first, pytest calls the last plugin's before the others.
  plugins = [
    live_output,
    session,
    _FreezeImports(),
    late_reservation.LateReservation(),
    ipu_use.IpuUse(ipus),
  ]
  gc.set_threshold(isolation.GC_THRESHOLD)
  with line_coverage.measuring():
    status = pytest.main([*options, *test_files, *arguments], plugins)
  gc.freeze()  # Or Python takes a second to collect TensorFlow as it exits.
  return session.verdict(status)


def main() -> None:
  if "TEST_SHARD_STATUS_FILE" in os.environ:
    Path(os.environ["TEST_SHARD_STATUS_FILE"]).touch()
  joined_files, ipus, *arguments = sys.argv[1:]
  test_files = joined_files.split(":")
  work = functools.partial(run, test_files, int(ipus), arguments)
  gc.freeze()  # Or both processes would copy every page, to collect nothing.
  verdict = supervisor.supervise(test_files[0], work)
  sys.stdout.flush()  # A sweep reports the last line, so the verdict is last.
  sys.exit(verdict)


if __name__ == "__main__":
  main()
