"""Parses the command line. It imports no TensorFlow, so help comes at once.

Each subcommand has an `add_to` function, which adds its parser and sets the
default of `command` to the function that runs it.
"""

from __future__ import annotations

import argparse
from typing import Sequence

import ipu_tensorflow_addons
from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons.cli import run
from ipu_tensorflow_addons.cli.convert import subcommand as convert
from ipu_tensorflow_addons.cli.doctor import subcommand as doctor
from ipu_tensorflow_addons.cli.goldens import subcommand as goldens
from ipu_tensorflow_addons.cli.plan import subcommand as plan


def main(argv: Sequence[str] | None = None) -> None:
  """Runs `ipu-addons` with these arguments, or with the process's own."""
  parser = argparse.ArgumentParser(
    "ipu-addons",
    description="Tools for Keras programs written for IPUs.",
    epilog="The status is 0 for success, 1 for a failure or bad input, 2 for "
    "bad usage, and 130 after Ctrl-C.",
  )
  parser.add_argument(
    "--version", action="version", version=ipu_tensorflow_addons.__version__
  )
  subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
  for subcommand in (run, convert, plan, doctor, goldens):
    subcommand.add_to(subcommands)
  arguments = parser.parse_args(argv)
  # Not `command.run`, whose signal handlers a user's program would inherit.
  with command.reporting_errors("ipu-addons"):
    arguments.command(arguments)
