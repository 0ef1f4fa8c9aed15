"""Parses the command line. It imports no TensorFlow, so help comes at once."""

from __future__ import annotations

import argparse

import ipu_tensorflow_addons
from ipu_tensorflow_addons.cli import doctor, goldens, run


def main() -> None:
  parser = argparse.ArgumentParser(
    "ipu-addons", description="Tools for Keras programs written for IPUs."
  )
  parser.add_argument(
    "--version", action="version", version=ipu_tensorflow_addons.__version__
  )
  commands = parser.add_subparsers(required=True, metavar="COMMAND")
  for command in (run, doctor, goldens):
    command.add_to(commands)
  arguments = parser.parse_args()
  arguments.command(arguments)
