"""Short trials of TensorFlow on the host, each of which raises if it fails.

`examination` runs them in another process, since a broken TensorFlow can crash.
"""

from __future__ import annotations

import importlib

import numpy as np
import tensorflow as tf

# A string tensor holds up to 22 bytes in place, and more on the heap.
_STRINGS = {
  "empty": b"",
  "short": b"ipu",
  "22-byte": b"a" * 22,
  "23-byte": b"b" * 23,
  "long": b"0123456789" * 10_000,
  "NUL-holding": b"\0one\0two\0",
  "non-UTF-8": b"\xff\xfe\x80",
}


def import_layers() -> None:
  """Imports our Keras classes, and with them TensorFlow and Keras."""
  importlib.import_module("ipu_tensorflow_addons.keras")


def run_kernels() -> str:
  """Checks a layer norm against NumPy, and says which kernels computed it."""
  layers = importlib.import_module("ipu_tensorflow_addons.keras.layers")
  x = np.float32([[1, 2, 6]])
  with tf.device("CPU"):
    y = layers.LayerNormalization(epsilon=0.0)(x)
  np.testing.assert_allclose(y, (x - x.mean()) / x.std(), rtol=1e-5)
  library = importlib.import_module(
    "ipu_tensorflow_addons.backends.native.library"
  )
  return library.describe()


def compile_with_xla() -> None:
  """Checks a compiled matrix product against NumPy."""
  x = np.arange(6, dtype=np.float32).reshape(2, 3)
  compiled = tf.function(lambda x: x @ tf.transpose(x) + 1, jit_compile=True)
  with tf.device("CPU"):
    np.testing.assert_allclose(compiled(x).numpy(), x @ x.T + 1)


def differentiate() -> None:
  """Checks the gradient of `x sin x` against its formula."""
  x = tf.Variable([0.5, -1.0, 2.0])
  with tf.GradientTape() as tape:
    y = tf.reduce_sum(x * tf.sin(x))
  expected = np.sin(x.numpy()) + x.numpy() * np.cos(x.numpy())
  np.testing.assert_allclose(tape.gradient(y, x).numpy(), expected, rtol=1e-5)


def pass_strings_through_a_queue() -> None:
  """Checks that strings survive the trip between Python and the runtime."""
  queue = tf.queue.FIFOQueue(2 * len(_STRINGS), tf.string, shapes=())
  for sent in _STRINGS.values():
    queue.enqueue(sent)
  # As an array too, in which each string's place depends on the layout.
  queue.enqueue_many([np.array(list(_STRINGS.values()), object)])
  received = [queue.dequeue().numpy() for _ in _STRINGS]
  received += list(queue.dequeue_many(len(_STRINGS)).numpy())
  expected = [*_STRINGS.items(), *_STRINGS.items()]
  for (kind, sent), got in zip(expected, received):
    if got != sent:
      raise AssertionError(
        f"The {kind} string {sent[:30]!r} came out of a queue as {got[:30]!r}."
      )
