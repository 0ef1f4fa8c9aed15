"""Decides which of a sweep's tests gets ready next, and which starts where.

The test with the most work, in IPU-seconds, goes first, and others fill in
around it. With no durations, tests go in the order of their arrival: in
simulations that beats any order by size.

IPUs are scarce, so a test imports its code before it has any. Memory is limited
too, so there is one place for each IPU in which to wait, ready. Small tests
share a place. The cores can thus prepare many of them while wide tests hold the
pod, in place of leaving the pod idle for them later.
"""

from __future__ import annotations

import dataclasses
import enum
import statistics
from typing import Callable, Iterable, Iterator, Mapping, Sequence

from ipu_tensorflow_addons.sdk import hardware
from ipu_tensorflow_addons.sdk.hardware import Device

# A test that takes this many bytes or more has a place to itself.
_PLACE_BYTES = 256 * 2**20


class Stage(enum.Enum):
  """The stages of a run, in their order. One may begin as READY."""

  ARRIVED = enum.auto()
  PREPARING = enum.auto()
  READY = enum.auto()
  HOLDING = enum.auto()


@dataclasses.dataclass(eq=False)
class Ticket:
  """One run of a test, from its arrival to its end.

  Attributes:
    test: The test's label.
    part: Its shard or repeat, if it has several.
    size: How many IPUs it needs.
    stage: How far it has come.
    ipus: Those that it holds.
    memory: The bytes that it takes. It counts as large until it is ready.
  """

  test: str
  part: str
  size: int
  stage: Stage
  ipus: tuple[int, ...] = ()
  memory: int = _PLACE_BYTES


class WaitingList:
  """Orders the runs that have arrived."""

  def __init__(
    self,
    devices: Sequence[Device],
    choices: Callable[[str, str, int], Sequence[Device]],
    durations: Mapping[str, float],
  ) -> None:
    """Initializes an empty list.

    Args:
      devices: The pod's.
      choices: Returns those that a test, a part and a size may have for now.
      durations: The seconds that tests took before. Others count as typical.
    """
    self._devices = list(devices)
    self._pod_size = len(hardware.ipu_ids(devices))
    self._choices = choices
    self._durations = durations
    self._typical = statistics.median(durations.values()) if durations else 0
    self._tickets: list[Ticket] = []

  def add(self, ticket: Ticket) -> None:
    self._tickets.append(ticket)
    self._tickets.sort(key=self._work, reverse=True)

  def remove(self, ticket: Ticket) -> None:
    self._tickets.remove(ticket)

  def at(self, stage: Stage) -> list[Ticket]:
    """Returns the tickets at a stage, the most pressing first."""
    return [ticket for ticket in self._tickets if ticket.stage is stage]

  def to_start(self) -> list[tuple[Ticket, Device]]:
    """Returns the ready runs that can start now, each with its device."""
    return list(self._place(self.at(Stage.READY)))

  def to_prepare(self) -> Ticket | None:
    """Returns the run that should get ready next, unless enough of them are."""
    ahead = self.at(Stage.READY) + self.at(Stage.PREPARING)
    arrived = self.at(Stage.ARRIVED)
    for ticket, _ in self._place(ahead + arrived):
      if ticket.stage is Stage.ARRIVED:  # IPUs are idle for want of it.
        return ticket
    taken = sum(min(ticket.memory / _PLACE_BYTES, 1) for ticket in ahead)
    return arrived[0] if arrived and taken + 1 <= self._pod_size else None

  def _work(self, ticket: Ticket) -> float:
    return ticket.size * self._durations.get(ticket.test, self._typical)

  def _place(
    self, tickets: Iterable[Ticket]
  ) -> Iterator[tuple[Ticket, Device]]:
    """Yields each ticket that finds a free device, if those before it start."""
    busy = {ipu for ticket in self.at(Stage.HOLDING) for ipu in ticket.ipus}
    free = hardware.without(busy, self._devices)
    for ticket in tickets:
      if hardware.has_group(ticket.size, free):
        choices = self._choices(ticket.test, ticket.part, ticket.size)
        if device := hardware.best_fit(choices, free):
          free = hardware.without(device.ipus, free)
          yield ticket, device
