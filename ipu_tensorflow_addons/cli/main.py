"""Parses the command line. It imports no TensorFlow, so help comes at once."""

from __future__ import annotations

import argparse
import sys

import ipu_tensorflow_addons
from ipu_tensorflow_addons.cli import common, run
from ipu_tensorflow_addons.cli.doctor import subcommand as doctor
from ipu_tensorflow_addons.cli.goldens import subcommand as goldens
from ipu_tensorflow_addons.cli.plan import subcommand as plan


def main() -> None:
  parser = argparse.ArgumentParser(
    "ipu-addons",
    description="Tools for Keras programs written for IPUs.",
    epilog="The status is 0 for success, 1 for a failure or bad input, 2 for "
    "bad usage, and 130 after Ctrl-C.",
  )
  parser.add_argument(
    "--version", action="version", version=ipu_tensorflow_addons.__version__
  )
  commands = parser.add_subparsers(required=True, metavar="COMMAND")
  for command in (run, plan, doctor, goldens):
    command.add_to(commands)
  arguments = parser.parse_args()
  try:
    arguments.command(arguments)
  except common.UserError as error:
    sys.exit(f"ipu-addons: error: {error}")
  except KeyboardInterrupt:
    print("ipu-addons: interrupted.", file=sys.stderr)
    sys.exit(130)
