"""How the toolkit's commands report progress and failure."""

from __future__ import annotations

import signal
import sys
from typing import Callable


class UserError(Exception):
  """A problem that the user can fix. The message names the cause and fix."""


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
