"""Divides a target's cases between the shards that Bazel runs it in."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

import pytest


class Shard(NamedTuple):
  """One of the processes of a target. An unsharded target has just one."""

  number: int
  total: int

  @classmethod
  def from_environment(cls) -> Shard:
    return cls(
      int(os.environ.get("TEST_SHARD_INDEX", "0")),
      int(os.environ.get("TEST_TOTAL_SHARDS", "1")),
    )

  def split(
    self, items: list[pytest.Item]
  ) -> tuple[list[pytest.Item], list[pytest.Item]]:
    """Returns this shard's cases, and those of the other shards."""
    # Sorted, because each shard may have collected them in another order.
    groups = sorted(set(map(_group, items)))
    own_groups = set(groups[self.number :: self.total])
    own = [item for item in items if _group(item) in own_groups]
    others = [item for item in items if _group(item) not in own_groups]
    return own, others


def _group(item: pytest.Item) -> str:
  """Returns a name that is equal for the cases that one shard must run.

  pytest numbers the parameters that it cannot name. If they come from a set,
  each shard may number them differently, and some case would run in none. So
  all such cases of a function stay together.
  """
  callspec = getattr(item, "callspec", None)
  is_numbered = callspec is not None and any(
    re.search(rf"\b{re.escape(argument)}\d", callspec.id)
    for argument in callspec.params
  )
  if is_numbered:
    return item.nodeid[: -len(f"[{callspec.id}]")]  # type: ignore[union-attr]
  return item.nodeid
