"""What the subcommands share, so that they agree in flags and errors."""

from __future__ import annotations

import argparse
import contextlib
import json
import re
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons._support.command import UserError

# What `add_subparsers` returns. argparse has no public name for its class.
Subcommands = argparse._SubParsersAction


def add_json_flag(parser: argparse.ArgumentParser) -> None:
  """Adds `--json`, which asks for `print_json` in place of text."""
  parser.add_argument("--json", action="store_true", help="print JSON instead")


class ModelSource(NamedTuple):
  """A Python file of the user's, and the function in it that builds a model."""

  file: Path
  function: str


def _model_source(text: str) -> ModelSource:
  file, _, function = text.strip().rpartition(":")
  if not (file and function.isidentifier()):
    raise argparse.ArgumentTypeError(f"expected FILE.py:FUNCTION, not {text!r}")
  return ModelSource(command.path(file), function)


def add_model_option(parser: argparse.ArgumentParser, purpose: str) -> None:
  """Adds `--model`, whose `ModelSource` becomes the argument `source`."""
  parser.add_argument(
    "--model",
    dest="source",
    type=_model_source,
    metavar="FILE.py:FUNCTION",
    help=f"run this function of yours, with no arguments, and {purpose}",
  )


def as_json(source: ModelSource | None) -> list[str] | None:
  return [str(source.file), source.function] if source else None


def reason(failure: Exception) -> str:
  """Returns a worker's error, without a class name that adds nothing."""
  return re.sub(r"^(Value|Import)Error: ", "", str(failure))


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
