"""Has tests of any rule reserve their IPUs, as an `ipu_py_test` does itself."""

from __future__ import annotations

import contextlib
import json
import shlex
import sys
import tempfile
from pathlib import Path
from typing import Iterator, Mapping

from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.sdk import hardware
from tools.sweep.ipus import Ipus

_SCRIPT = Path(__file__).absolute().with_name("run_under.py")


def check(users_run_under: str) -> None:
  """Refuses a --run_under of the user's that cannot go inside ours."""
  if users_run_under.lstrip("'\" ").startswith(("//", "@", ":")):
    raise UserError(
      f"--run_under={users_run_under} names a target, and the sweep needs that "
      "option for the tests that are no ipu_py_test. Give it a program's path."
    )


@contextlib.contextmanager
def flags(
  sizes: Mapping[str, int],
  ipus: Ipus,
  users_run_under: str,
) -> Iterator[list[str]]:
  """Yields the flags for `bazel test`, which hold until the block ends.

  Args:
    sizes: The number of IPUs that each such test needs, by label.
    ipus: Those that the tests may use.
    users_run_under: The user's own value of that option, or nothing.
  """
  if not sizes:
    yield []
    return
  tests = {label.lstrip("@"): size for label, size in sizes.items()}
  variables = (
    {hardware.SIMULATED_IPUS: str(ipus.simulated)} if ipus.simulated else {}
  )
  # Not TMPDIR, which a sandbox may hide.
  with tempfile.NamedTemporaryFile(
    "w", prefix="sweep-plan-", dir="/tmp"
  ) as plan:
    json.dump({"tests": tests, "variables": variables}, plan)
    plan.flush()
    ours = shlex.join([sys.executable, "-BIS", str(_SCRIPT), plan.name])
    yield [f"--run_under={ours} {users_run_under}".rstrip()]
