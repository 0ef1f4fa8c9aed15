"""Tells each test of one sweep when to get ready, and when and where to start.

A `Dispatcher` is a thread of the sweep's own process, or of pytest's. Tests
reach it by a socket, as `turns` describes. It takes the order from a
`WaitingList`, and the sound devices from an `Inquiry`. Each test still takes
its own `locks`, which is how separate sweeps share a pod.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import json
import os
import selectors
import socket
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, Sequence

from ipu_tensorflow_addons.pod import turns
from ipu_tensorflow_addons.pod.health import Trial
from ipu_tensorflow_addons.pod.inquiry import Inquiry
from ipu_tensorflow_addons.pod.waiting_list import Stage, Ticket, WaitingList
from ipu_tensorflow_addons.sdk.hardware import Device

_POLL_SECONDS = 0.1
# A witness that hangs is stopped after this many times its usual seconds, plus
# the slack.
_WITNESS_FACTOR, _WITNESS_SLACK_SECONDS = 5, 60


@dataclasses.dataclass
class _Client:
  """A process that is connected, and the run that it has asked for, if any."""

  connection: socket.socket
  unread: bytearray = dataclasses.field(default_factory=bytearray)
  ticket: Ticket | None = None
  start: float = 0  # When it reserved its IPUs, once it has.
  is_extra: bool = False
  crash_note: Any = None

  def answer(self, content: Any) -> None:
    with contextlib.suppress(OSError):  # It has ended, as a read will show.
      self.connection.sendall(json.dumps(content).encode() + b"\n")


class Dispatcher:
  """Serves tests while `serving` lasts.

  Attributes:
    notes: What runs have left for the owner, in the order of their ends.
  """

  def __init__(
    self,
    devices: Callable[[], Sequence[Device]],
    durations: Mapping[str, float],
  ) -> None:
    """Initializes a dispatcher that has no tests yet.

    Args:
      devices: Returns the pod's. It is called only once a test asks for IPUs.
      durations: The seconds that tests took before, by which it orders them.
    """
    self.notes: collections.deque[Any] = collections.deque()
    self._devices = functools.lru_cache(devices)
    self._durations = durations
    self._clients: dict[Ticket, _Client] = {}
    self._crash_notes: dict[str, Any] = {}
    self._lock = threading.Lock()
    self._cores = len(os.sched_getaffinity(0))
    self._last_admission = 0.0

  @contextlib.contextmanager
  def inquiry(self) -> Iterator[Inquiry]:
    """Lends the inquiry to the owner's thread."""
    with self._lock:
      yield self._inquiry

  def take_crash_note(self, test: str) -> Any:
    """Returns the note of a test that is known to have crashed, or None.

    That of an extra run goes to `notes` instead, as nothing else tells of it.
    """
    with self._lock:
      for ticket, client in list(self._clients.items()):
        if ticket.test == test and client.crash_note and not client.is_extra:
          self._on_crash(client)  # The thread has yet to notice.
      return self._crash_notes.pop(test, None)

  @contextlib.contextmanager
  def serving(self) -> Iterator[str]:
    """Yields the value for `turns.ADDRESS`, at which it then listens."""
    # Not TMPDIR, which a sandbox may hide, and which may be too long a path.
    with tempfile.TemporaryDirectory(
      prefix="ipu-addons-sweep-", dir="/tmp"
    ) as folder, socket.socket(socket.AF_UNIX) as listener:
      address = f"{folder}/dispatcher"
      listener.bind(address)
      listener.listen(socket.SOMAXCONN)
      stop = threading.Event()
      thread = threading.Thread(
        target=self._serve, args=(listener, stop), daemon=True
      )
      thread.start()
      try:
        yield address
      finally:
        stop.set()
        with contextlib.suppress(OSError):
          listener.shutdown(socket.SHUT_RDWR)  # This wakes the thread.
        thread.join()

  @functools.cached_property
  def _inquiry(self) -> Inquiry:
    return Inquiry(self._devices())

  @functools.cached_property
  def _list(self) -> WaitingList:
    choices = self._inquiry.choices
    return WaitingList(self._devices(), choices, self._durations)

  def _serve(self, listener: socket.socket, stop: threading.Event) -> None:
    # However this ends, it hangs up on every test, so that none waits for ever.
    with selectors.DefaultSelector() as selector, listener:
      selector.register(listener, selectors.EVENT_READ)
      try:
        while True:
          events = selector.select(_POLL_SECONDS if self._clients else None)
          if stop.is_set():
            return
          with self._lock:
            for key, _ in events:
              if key.fileobj is listener:
                client = _Client(listener.accept()[0])
                client.connection.settimeout(None)
                selector.register(
                  client.connection, selectors.EVENT_READ, client
                )
              elif not self._read(key.data):
                selector.unregister(key.fileobj)
                key.data.connection.close()
            if self._clients:
              self._advance()
      finally:
        for key in selector.get_map().values():
          if key.data:
            key.data.connection.close()

  def _read(self, client: _Client) -> bool:
    """Acts on a client's messages, and returns whether it is still there."""
    try:
      data = client.connection.recv(2**20)
    except OSError:
      data = b""
    if not data:
      self._on_crash(client)
      return False
    client.unread += data
    if b"\n" in data:
      *lines, client.unread = client.unread.split(b"\n")
      for verb, *arguments in map(json.loads, lines):
        getattr(self, f"_on_{verb}")(client, *arguments)
    return True

  def _on_arrive(self, client: _Client, test: str, size: int) -> None:
    self._give_ticket(client, Ticket(test, "", size, Stage.ARRIVED))

  def _on_weigh(self, client: _Client, memory: int) -> None:
    if client.ticket:  # One that did not come by the gate has none yet.
      client.ticket.memory = memory

  def _on_start(self, client: _Client, test: str, part: str, size: int) -> None:
    if client.ticket:
      client.ticket.part, client.ticket.stage = part, Stage.READY
    else:
      self._give_ticket(client, Ticket(test, part, size, Stage.READY))

  def _on_hold(self, client: _Client, ipus: list[int]) -> None:
    assert client.ticket
    client.ticket.ipus, client.start = tuple(ipus), time.monotonic()

  def _on_if_crashed(self, client: _Client, note: Any) -> None:
    client.crash_note = note
    client.answer(None)

  def _on_finish(
    self,
    client: _Client,
    passed: bool | None,
    note: Any,
    details: dict[str, Any],
  ) -> None:
    if note is not None:
      self.notes.append(note)
    self._end_run(client, passed, **details)
    client.answer(None)

  def _on_crash(self, client: _Client) -> None:
    """Fails the run of a process that has gone, if it held IPUs."""
    if client.crash_note and client.is_extra:
      self.notes.append(client.crash_note)
    elif client.crash_note and client.ticket:
      self._crash_notes[client.ticket.test] = client.crash_note
    self._end_run(client, passed=False)

  def _on_next_round(self, client: _Client) -> None:
    client.answer(self._inquiry.next_round())

  def _on_findings(self, client: _Client) -> None:
    client.answer([self._inquiry.suspect_ipus, self._inquiry.failing_tests])

  def _give_ticket(self, client: _Client, ticket: Ticket) -> None:
    client.ticket, self._clients[ticket] = ticket, client
    self._list.add(ticket)

  def _end_run(
    self, client: _Client, passed: bool | None, **details: Any
  ) -> None:
    run, client.ticket, client.crash_note = client.ticket, None, None
    if run is None:
      return
    self._list.remove(run)
    del self._clients[run]
    if client.start and passed is not None:
      seconds = time.monotonic() - client.start
      trial = Trial(run.test, run.part, run.ipus, passed, seconds)
      self._inquiry.add(trial._replace(is_extra=client.is_extra, **details))
    client.start = 0

  def _advance(self) -> None:
    """Moves every run on that can be."""
    for ticket in self._list.at(Stage.READY):
      if refusal := self._inquiry.why_unfit(ticket.size):
        self._clients[ticket].answer(refusal)
        self._end_run(self._clients[ticket], passed=None)
    for ticket, device in self._list.to_start():
      self._start(ticket, device)
    while self._has_spare_core() and (next_ticket := self._list.to_prepare()):
      next_ticket.stage = Stage.PREPARING
      self._clients[next_ticket].answer(None)
      self._last_admission = time.monotonic()

  def _start(self, ticket: Ticket, device: Device) -> None:
    ticket.stage, ticket.ipus = Stage.HOLDING, device.ipus
    inquiry, client = self._inquiry, self._clients[ticket]
    client.is_extra = ticket.test in inquiry.extra_runs
    time_limit = None
    if inquiry.extra_runs.get(ticket.test):
      usual = inquiry.usual_seconds(ticket.test)
      time_limit = _WITNESS_FACTOR * usual + _WITNESS_SLACK_SECONDS
    choices = inquiry.choices(ticket.test, ticket.part, ticket.size)
    client.answer(turns.Turn(choices, device.id, client.is_extra, time_limit))

  def _has_spare_core(self) -> bool:
    """Returns whether one more test could get ready, and slow no other."""
    if len(self._list.at(Stage.PREPARING)) < self._cores:
      return True
    # Those that are getting ready may be waiting for a disk or a network.
    if time.monotonic() - self._last_admission < _POLL_SECONDS:
      return False
    runnable = Path("/proc/loadavg").read_text().split()[3].partition("/")[0]
    return int(runnable) <= self._cores  # This thread is one of them.
