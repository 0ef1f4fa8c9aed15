"""The faults that a user can give to the IPUs of a simulated pod."""

from __future__ import annotations

import os
import random
import re
from typing import Iterable, Mapping, NamedTuple

from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.sdk import hardware

# Such as "0:refuse,5:wrong:0.3".
VARIABLE = "IPU_ADDONS_SIMULATED_FAULTS"

REFUSE, WRONG, HANG = "refuse", "wrong", "hang"

_FAULT = re.compile(rf"(\d+):({REFUSE}|{WRONG}|{HANG})(?::(1\.?0*|0?\.\d+))?")
# A test may have seeded Python's own generator.
_DICE = random.SystemRandom()


class Fault(NamedTuple):
  """What is wrong with an IPU, and in what share of the attachments to it."""

  ipu: int
  kind: str
  rate: float


def read(environment: Mapping[str, str] = os.environ) -> list[Fault]:
  """Returns the faults that the variable asks for.

  Raises:
    UserError: It cannot be read, or names an IPU that is not simulated.
  """
  faults = []
  for entry in environment.get(VARIABLE, "").replace(",", " ").split():
    if not (match := _FAULT.fullmatch(entry.lower())):
      raise UserError(
        f"{VARIABLE} has {entry!r}. Write IPU:KIND or IPU:KIND:RATE, as in "
        f"5:wrong:0.3. The kinds are {REFUSE}, {WRONG} and {HANG}."
      )
    if int(match[1]) >= hardware.simulated_ipus(environment):
      raise UserError(
        f"{VARIABLE} has {entry!r}, but there is no simulated IPU {match[1]}. "
        "Their ids start at 0."
      )
    faults.append(Fault(int(match[1]), match[2], float(match[3] or 1)))
  return faults


def draw(ipus: Iterable[int]) -> set[str]:
  """Returns the kinds of fault that strike one attachment to these IPUs."""
  ids = set(ipus)
  return {f.kind for f in read() if f.ipu in ids and _DICE.random() < f.rate}
