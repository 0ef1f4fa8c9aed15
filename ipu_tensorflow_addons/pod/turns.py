"""A test's side of its talk with the `dispatcher`.

Each message is a line of JSON, which lists a verb and its arguments:

  arrive TEST IPUS      Is answered once the test may get ready. See gate.py.
  weigh BYTES           Tells how much memory it takes, now that it is ready.
  start TEST PART IPUS  Is answered with a `Turn`, once a group is free.
  hold IPU_IDS          Tells which group the test has reserved.
  if_crashed NOTE       Leaves a note for the owner, in case it hangs up.
  finish PASSED NOTE DETAILS
                        Tells that it has given the group back.
  next_round            Is answered with the tests that should run again.
  findings              Is answered with the suspect IPUs and the failing tests.

To hang up is to give up one's place.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import weakref
from typing import Any, Iterator, NamedTuple, Sequence

from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.sdk.hardware import Device

# The path of the dispatcher's socket, or the descriptor that gate.py opened.
ADDRESS = "IPU_ADDONS_DISPATCHER"

_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


class NoSoundGroupError(Exception):
  """Every group that would fit a test has a suspect IPU."""


class Turn(NamedTuple):
  """The dispatcher's leave to start.

  Attributes:
    choices: The devices that the test may have.
    preferred: The id of the one that is free, unless another sweep has it.
    is_extra: Whether the run is for the sake of an `inquiry`.
    time_limit: The seconds that it may take, if it is a witness.
  """

  choices: Sequence[Device]
  preferred: int | None = None
  is_extra: bool = False
  time_limit: float | None = None


class Connection:
  """A connection to a dispatcher, for one run at a time."""

  def __init__(self, address: str) -> None:
    with _reaching_the_dispatcher():
      if address.isdecimal():
        self._socket = socket.socket(fileno=int(address))
        self._socket.set_inheritable(False)
      else:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(address)
    self._socket.settimeout(None)  # A test may have set a default.
    _sockets.add(self._socket)

  def weigh(self, memory: int) -> None:
    self._tell("weigh", memory)

  def start(self, test: str, part: str, size: int) -> Turn:
    """Waits for a run's turn.

    Raises:
      NoSoundGroupError: It will have none.
    """
    answer = self._ask("start", test, part, size)
    if isinstance(answer, str):
      raise NoSoundGroupError(answer)
    choices, *rest = answer
    return Turn([Device(number, tuple(ids)) for number, ids in choices], *rest)

  def hold(self, device: Device) -> None:
    self._tell("hold", device.ipus)

  def if_crashed(self, note: Any) -> None:
    self._ask("if_crashed", note)

  def finish(
    self, passed: bool | None, note: Any = None, **details: Any
  ) -> None:
    """Ends a run, and waits until the dispatcher has taken that in.

    Args:
      passed: Whether it passed, or None if it does not count as a run.
      note: Something for the dispatcher's owner.
      **details: Further fields of its `health.Trial`.
    """
    self._ask("finish", passed, note, details)

  def next_round(self) -> list[str]:
    """Returns what `Inquiry.next_round` does."""
    return list(self._ask("next_round"))

  def findings(self) -> tuple[set[int], set[str]]:
    """Returns the inquiry's `suspect_ipus` and `failing_tests`, so far."""
    suspect_ipus, failing_tests = self._ask("findings")
    return set(suspect_ipus), set(failing_tests)

  def close(self) -> None:
    self._socket.close()

  def _tell(self, *message: Any) -> None:
    with _reaching_the_dispatcher():
      self._socket.sendall(json.dumps(message, default=str).encode() + b"\n")

  def _ask(self, *message: Any) -> Any:
    self._tell(*message)
    with _reaching_the_dispatcher(), self._socket.makefile("rb") as answers:
      return json.loads(answers.readline())


@contextlib.contextmanager
def _reaching_the_dispatcher() -> Iterator[None]:
  try:
    yield
  except (OSError, json.JSONDecodeError):
    raise UserError(
      "The sweep that started this test cannot be reached."
    ) from None


def _hang_up() -> None:
  """Keeps a forked child from holding its parent's place after it."""
  for connection in _sockets:
    connection.close()


os.register_at_fork(after_in_child=_hang_up)
