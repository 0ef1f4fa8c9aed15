"""How our commands parse options, and report progress and failure.

All commands use these exit statuses: 0 for success, 1 for a failure or bad
input, 2 for bad usage, and 130 after Ctrl-C.
"""

from __future__ import annotations

import argparse
import contextlib
import signal
import sys
from pathlib import Path
from typing import Any, Callable, Iterator, NoReturn


class UserError(Exception):
  """A problem that the user can fix. The message names the cause and fix."""


class UsageError(SystemExit):
  """Ends a command with status 2, once `message` has been shown."""

  def __init__(self, message: str) -> None:
    super().__init__(2)
    self.message = message


class Parser(argparse.ArgumentParser):
  """A parser that answers bad usage with one line, which ends in `advice`."""

  def __init__(self, prog: str, advice: str, **options: Any) -> None:
    options.setdefault("formatter_class", argparse.RawDescriptionHelpFormatter)
    super().__init__(prog, **options)
    self._advice = advice

  def error(self, message: str) -> NoReturn:
    say(f"{self.prog}: error: {message}. {self._advice}")
    raise UsageError(f"{message}. {self._advice}")


def count(text: str) -> int:
  """Parses an argument that is a whole number above 0."""
  if not text.strip().isdecimal() or int(text) == 0:
    raise argparse.ArgumentTypeError(f"expected 1 or more, not {text!r}")
  return int(text)


def count_of(things: str, most: int = 2**31) -> Callable[[str], int]:
  """Returns a `count` with an upper limit, whose errors name the `things`."""

  def limited_count(text: str) -> int:
    try:
      number = count(text)
    except argparse.ArgumentTypeError:
      raise argparse.ArgumentTypeError(
        f"expected a number of {things}, not {text!r}"
      ) from None
    if number > most:
      raise argparse.ArgumentTypeError(
        f"expected at most {most:,} {things}, not {text!r}"
      )
    return number

  return limited_count


def ids(text: str) -> list[int]:
  """Parses whole numbers from 0 up, with commas or spaces between them."""
  words = text.replace(",", " ").split()
  if not all(word.isdecimal() for word in words):
    raise argparse.ArgumentTypeError(f"expected ids such as 0,5, not {text!r}")
  return [int(word) for word in words]


def path_as_given(text: str) -> Path:
  """Parses a path. It expands `~`, since no shell does so in `--name=~`."""
  return Path(text).expanduser()


def path(text: str) -> Path:
  """Parses a path, and makes it absolute so that it holds in any directory."""
  return path_as_given(text).absolute()


def plural(number: int, noun: str) -> str:
  """Returns a count with its noun, such as "1 IPU" or "2 IPUs"."""
  return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def say(message: str) -> None:
  """Tells the user of progress, on stderr so that stdout holds only results."""
  print(message, file=sys.stderr, flush=True)


@contextlib.contextmanager
def reporting_errors(name: str) -> Iterator[None]:
  """Turns what users can cause into a message and a status, with no traceback.

  Args:
    name: The command's name, which starts the message.
  """
  try:
    yield
  except (UserError, OSError) as error:
    sys.exit(f"{name}: error: {error}")
  except KeyboardInterrupt:
    say(f"{name}: interrupted.")
    sys.exit(130)


def run(name: str, main: Callable[[], None]) -> None:
  """Calls `main` under `reporting_errors`, taking a kill signal as Ctrl-C."""
  # These would otherwise end the process without its clean-up.
  for signal_number in (signal.SIGHUP, signal.SIGTERM):
    signal.signal(signal_number, signal.default_int_handler)
  with reporting_errors(name):
    main()
