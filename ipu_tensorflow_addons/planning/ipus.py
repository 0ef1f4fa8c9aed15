"""The figures of each IPU, from Graphcore's datasheets."""

from __future__ import annotations

from typing import NamedTuple

from ipu_tensorflow_addons.planning import formats

MAX_COUNT = 256
TILES = 1472
BYTES_PER_TILE = 638_976
EXCHANGE_BYTES_PER_TILE = 4  # In each cycle.
SYNC_CYCLES = 150


class Ipu(NamedTuple):
  """A kind of IPU: its clock in Hz, and its peak FLOP/s in float16 and 32."""

  clock: float
  half_flops: float
  single_flops: float


IPUS = {
  "bow": Ipu(1.85e9, 349e12, 87.1e12),
  "mk2": Ipu(1.325e9, 250e12, 62.4e12),
  "c600": Ipu(1.5e9, 280e12, 70e12),  # The first and last are unconfirmed.
}
DEFAULT = "bow"


class _Link(NamedTuple):
  gigabytes_per_second: float
  idle_cycles: int


# What the example of Graphcore's planner assumes.
_HOST, _NEIGHBOUR = _Link(7, 50_000), _Link(70, 3_000)


def cluster(ipu: str, count: int) -> formats.IPUClusterInfo:
  """Returns `count` IPUs in a line, with the host at both ends."""
  links = [_HOST, *[_NEIGHBOUR] * (count - 1), _HOST]
  return {
    "clock": IPUS[ipu].clock,
    "memory": TILES * BYTES_PER_TILE / 2**20,
    "connection": [
      {
        "recvGBps": before.gigabytes_per_second,
        "recvIdleCycle": before.idle_cycles,
        "sendGBps": after.gigabytes_per_second,
        "sendIdleCycle": after.idle_cycles,
      }
      for before, after in zip(links, links[1:])
    ],
  }
