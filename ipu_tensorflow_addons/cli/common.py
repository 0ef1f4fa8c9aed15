"""What the subcommands share, so that they agree in flags and errors."""

from __future__ import annotations

import argparse
import contextlib
import json
from pathlib import Path
from typing import Any, Callable, Iterator


class UserError(Exception):
  """A problem that the user can fix. The message names the cause and fix."""


def path(text: str) -> Path:
  return Path(text).expanduser()


def count_of(things: str, most: int = 2**31) -> Callable[[str], int]:
  def count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
      raise argparse.ArgumentTypeError(
        f"expected a number of {things}, not {text!r}"
      )
    if int(text) > most:
      raise argparse.ArgumentTypeError(
        f"expected at most {most:,} {things}, not {text!r}"
      )
    return int(text)

  return count


def add_json_flag(parser: argparse.ArgumentParser) -> None:
  parser.add_argument("--json", action="store_true", help="print JSON instead")


def print_json(report: Any) -> None:
  print(json.dumps(report, indent=1))


@contextlib.contextmanager
def needing(package: str) -> Iterator[None]:
  """Surrounds an import, which is late so that `doctor` works without it."""
  try:
    yield
  except ImportError as error:
    raise UserError(f"{error}. Run `pip install {package}`.") from None
