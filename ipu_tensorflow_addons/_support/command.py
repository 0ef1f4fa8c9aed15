"""How the toolkit's commands parse options, and report progress and failure.

It imports only the standard library, so `configure --help` installs nothing.
"""

from __future__ import annotations

import argparse
import signal
import sys
from pathlib import Path
from typing import Any, Callable, NoReturn


class UserError(Exception):
  """A problem that the user can fix. The message names the cause and fix."""


class UsageError(SystemExit):
  """Ends a command with status 2, once `message` has been shown."""

  def __init__(self, message: str) -> None:
    super().__init__(2)
    self.message = message


class Parser(argparse.ArgumentParser):
  """Answers bad usage with one line, which ends in `advice`, and status 2."""

  def __init__(self, prog: str, advice: str, **options: Any) -> None:
    options.setdefault("formatter_class", argparse.RawDescriptionHelpFormatter)
    super().__init__(prog, **options)
    self._advice = advice

  def error(self, message: str) -> NoReturn:
    say(f"{self.prog}: error: {message}. {self._advice}")
    raise UsageError(f"{message}. {self._advice}")


def count(text: str) -> int:
  """The type of an option that takes a whole number above 0."""
  if not text.strip().isdecimal() or not int(text):
    raise argparse.ArgumentTypeError(f"expected 1 or more, not {text!r}")
  return int(text)


def path(text: str) -> Path:
  """The type of an option that takes a path. No shell expands `--name=~`."""
  return Path(text).expanduser().absolute()


def say(message: str) -> None:
  print(message, file=sys.stderr, flush=True)


def run(name: str, main: Callable[[], None]) -> None:
  """Calls `main`, turning what users can cause into a message and a status."""
  # These would otherwise end the process without its clean-up.
  for signal_number in (signal.SIGHUP, signal.SIGTERM):
    signal.signal(signal_number, signal.default_int_handler)
  try:
    main()
  except (UserError, OSError) as error:
    sys.exit(f"{name}: error: {error}")
  except KeyboardInterrupt:
    say(f"{name}: interrupted.")
    sys.exit(130)
