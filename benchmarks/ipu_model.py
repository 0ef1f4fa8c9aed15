"""Times `fit` on the built-in IPU model against stock Keras, in one run."""

from __future__ import annotations

import contextlib
import resource
import statistics
import time
import warnings
from typing import Callable, ContextManager

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons import ipu_model
from ipu_tensorflow_addons.sdk import stack

_BATCH_SIZE, _ROUNDS = 32, 5
# The width of three dense layers, the batches in an epoch, and an execution's.
_WORKLOADS = [(64, 512, 1), (64, 512, 32), (512, 128, 1)]


def _scope(ipus: int) -> ContextManager[None]:
  """Returns the scope of this many IPUs. With none, Keras is stock."""
  if not ipus:
    return contextlib.nullcontext()
  from tensorflow.python import ipu

  config = ipu.config.IPUConfig()
  config.auto_select_ipus = ipus
  config.configure_ipu_system()
  return ipu.ipu_strategy.IPUStrategy().scope()


def _epoch_timer(
  ipus: int, width: int, batches: int, steps: int
) -> Callable[[], float]:
  """Returns a function that gives the milliseconds per batch of one epoch."""
  x = np.random.default_rng(0).random(
    (batches * _BATCH_SIZE, width), np.float32
  )
  with _scope(ipus):
    layers = [tf.keras.layers.Dense(width, "relu") for _ in range(3)]
    model = tf.keras.Sequential([tf.keras.Input((width,)), *layers])
    model.compile("adam", "mse", steps_per_execution=steps)

  def milliseconds() -> float:
    _scope(ipus)
    ends: list[float] = []
    clock = tf.keras.callbacks.LambdaCallback(
      on_epoch_end=lambda *_: ends.append(time.perf_counter())
    )
    # The first epoch traces.
    model.fit(x, x, _BATCH_SIZE, epochs=2, callbacks=[clock], verbose=0)
    return 1000 * (ends[1] - ends[0]) / batches

  return milliseconds


def _peak_mebibytes() -> float:
  return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _report_memory() -> None:
  """Prints what replicas and an outfeed add to the peak memory."""
  from tensorflow.python import ipu

  width = 2048
  weights_mib = 3 * width**2 * 4 // 2**20  # Three float32 kernels.
  _epoch_timer(1, width, 16, 1)()
  before = _peak_mebibytes()
  _epoch_timer(16, width, 16, 1)()
  print(
    f"Peak memory with {weights_mib} MiB of weights: {before:.0f} "
    f"MiB for 1 replica, and then {_peak_mebibytes():.0f} MiB for 16"
  )

  with _scope(1):
    outfeed, before = ipu.ipu_outfeed_queue.IPUOutfeedQueue(), _peak_mebibytes()
    send = tf.function(lambda: outfeed.enqueue(tf.random.uniform([2**20])))
    for _ in range(500):
      tf.distribute.get_strategy().run(send)
      outfeed.dequeue()
  growth = _peak_mebibytes() - before
  print(f"Growth after draining 2000 MiB from an outfeed: {growth:.0f} MiB")


def main() -> None:
  warnings.filterwarnings("ignore", "Resetting the earlier IPU configuration")
  ipu_model.install()
  print(f"On the host: {stack.describe()}. Medians of {_ROUNDS} rounds.")
  print("width  steps  stock, ms  1 replica / stock  16 replicas / 1")
  for width, batches, steps in _WORKLOADS:
    timers = [_epoch_timer(ipus, width, batches, steps) for ipus in (0, 1, 16)]
    rounds = [[timer() for timer in timers] for _ in range(_ROUNDS)]
    stock, one, sixteen = map(statistics.median, zip(*rounds))
    print(
      f"{width:5}{steps:7}{stock:11.2f}{one / stock:19.2f}{sixteen / one:17.2f}"
    )
  _report_memory()


if __name__ == "__main__":
  main()
