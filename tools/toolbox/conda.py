"""Installs programs from conda-forge, without conda.

Usage: conda PREFIX SPEC...
"""

from __future__ import annotations

import asyncio
import sys
from concurrent import futures
from multiprocessing import get_context
from pathlib import Path
from typing import Callable, Sequence

import rattler

from ipu_tensorflow_addons._support import command, files


def install(
  specs: Sequence[str],
  prefix: Path,
  finish: Callable[[], None] = lambda: None,
) -> None:
  """Installs packages, unless an earlier call completed.

  Args:
    specs: The packages, such as "python=3.11". Messages name the first.
    prefix: The directory to install into.
    finish: A last step, without which the installation does not count.
  """
  ready = prefix / ".ready"
  with files.locked(prefix):
    if ready.exists():
      return
    command.say(f"Installing {specs[0]} from conda-forge into {prefix}")
    # rattler's threads can crash an interpreter that is shutting down. A
    # forked process exits without doing so.
    with futures.ProcessPoolExecutor(1, get_context("fork")) as process:
      process.submit(_install, specs, prefix).result()
    finish()
    ready.touch()


def _install(specs: Sequence[str], prefix: Path) -> None:
  try:
    asyncio.run(_solve_and_install(specs, prefix))
  except Exception as error:  # rattler's errors share no narrower base.
    raise command.UserError(
      f"Could not install {specs[0]}: {str(error).strip()}\n"
      "Check that conda-forge is reachable and has that version, or install"
      " the program yourself and put it on PATH."
    ) from error


async def _solve_and_install(specs: Sequence[str], prefix: Path) -> None:
  packages = await rattler.solve(
    ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
  )
  mebibytes = sum(package.size or 0 for package in packages) / 2**20
  command.say(f"Fetching {len(packages)} packages, {mebibytes:.0f} MiB")
  await rattler.install(packages, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
  command.run("conda", lambda: install(sys.argv[2:], Path(sys.argv[1])))
