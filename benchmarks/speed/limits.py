"""Measures this machine's FLOP/s and bandwidth, and prints them as JSON."""

from __future__ import annotations

import json
import os
import timeit
from concurrent import futures

import numpy as np
import tensorflow as tf

_SIDE = 2048
_STREAM = 2**26  # Floats, far more than a cache holds.


def main() -> None:
  matrix = np.ones((_SIDE, _SIDE), np.float32)
  tensor = tf.constant(matrix)
  # Either library's product can be half as fast as the other's.
  product = min(
    *timeit.repeat(lambda: matrix @ matrix, number=1, repeat=10),
    *timeit.repeat(lambda: tensor @ tensor, number=1, repeat=10),
  )
  cores = len(os.sched_getaffinity(0))
  x, y = np.ones((2, cores, _STREAM // cores), np.float32)
  with futures.ThreadPoolExecutor(cores) as pool:
    stream = min(
      timeit.repeat(
        lambda: list(pool.map(np.add, x, y, y)), number=1, repeat=10
      )
    )
  print(
    json.dumps(
      {
        "flops_per_second": 2 * _SIDE**3 / product,
        "bytes_per_second": 3 * x.nbytes / stream,
      }
    )
  )


if __name__ == "__main__":
  main()
