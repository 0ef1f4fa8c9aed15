"""Counts the faults that check_gradients catches, and its false alarms."""

from __future__ import annotations

import argparse
import collections
import itertools
from typing import Any, Callable, Sequence

import numpy as np
import tensorflow as tf

from conformance import planted
from ipu_tensorflow_addons.sdk import stack
from ipu_tensorflow_addons.testing import check_gradients

_DTYPES = ("float64", "float32")


def _is_rejected(
  fn: Callable[..., Any], arrays: Sequence[np.ndarray], seed: int
) -> bool:
  try:
    check_gradients(fn, arrays, seed=seed)
  except AssertionError:
    return True
  return False


def _show(title: str, fault: planted.Fault | None, seeds: int) -> None:
  """Prints how often the check's verdict is right, with a fault or none.

  Each seed gives new inputs and new directions.
  """
  for dtype in _DTYPES:
    surprises: collections.Counter[str] = collections.Counter()
    for name, function in planted.FUNCTIONS.items():
      fns = [
        tf.function(
          planted.plant(function.fn, fault, place) if fault else function.fn
        )
        for place in range(len(function.shapes) if fault else 1)
      ]
      for seed, fn in zip(range(seeds), itertools.cycle(fns)):
        if _is_rejected(fn, function.arrays(dtype, seed), seed) != bool(fault):
          surprises[name] += 1
    total = seeds * len(planted.FUNCTIONS)
    right = f"{total - sum(surprises.values())} of {total}"
    print(f"{title:<34}{dtype} {right:>13} {dict(surprises) or ''}", flush=True)


def main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument("--seeds", type=int, default=50, help="for correct code")
  parser.add_argument("--fault-seeds", type=int, default=4)
  options = parser.parse_args()
  print(f"{stack.describe()}, on the host")
  _show("passed: correct", None, options.seeds)
  for name, fault in planted.FAULTS.items():
    _show(f"caught: {name}", fault, options.fault_seeds)


if __name__ == "__main__":
  main()
