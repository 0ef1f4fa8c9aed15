"""What the subcommands share, so that they agree in flags and errors."""

from __future__ import annotations

import argparse
import contextlib
import json
from typing import Any, Iterator

from ipu_tensorflow_addons._support.command import UserError

# What `add_subparsers` returns. argparse has no public name for its class.
Subcommands = argparse._SubParsersAction


def add_json_flag(parser: argparse.ArgumentParser) -> None:
  """Adds `--json`, which asks for `print_json` in place of text."""
  parser.add_argument("--json", action="store_true", help="print JSON instead")


def print_json(report: Any) -> None:
  """Prints a subcommand's result for another program to read."""
  print(json.dumps(report, indent=1))


@contextlib.contextmanager
def needing(package: str) -> Iterator[None]:
  """Turns a failed import into advice to install `package`.

  A subcommand imports libraries only once it runs, so that `--help` and
  `doctor` work in an environment that lacks them.
  """
  try:
    yield
  except ImportError as error:
    raise UserError(f"{error}. Run `pip install {package}`.") from None
