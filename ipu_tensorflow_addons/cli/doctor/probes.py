"""Short trials of TensorFlow, on the host. They run in another process."""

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


def imports() -> None:
  importlib.import_module("ipu_tensorflow_addons.keras")


def xla() -> None:
  x = np.arange(6, dtype=np.float32).reshape(2, 3)
  compiled = tf.function(lambda x: x @ tf.transpose(x) + 1, jit_compile=True)
  with tf.device("CPU"):
    np.testing.assert_allclose(compiled(x).numpy(), x @ x.T + 1)


def gradient() -> None:
  x = tf.Variable([0.5, -1.0, 2.0])
  with tf.GradientTape() as tape:
    y = tf.reduce_sum(x * tf.sin(x))
  expected = np.sin(x.numpy()) + x.numpy() * np.cos(x.numpy())
  np.testing.assert_allclose(tape.gradient(y, x).numpy(), expected, rtol=1e-5)


def strings() -> None:
  queue = tf.queue.FIFOQueue(2 * len(_STRINGS), tf.string, shapes=())
  for sent in _STRINGS.values():
    queue.enqueue(sent)
  # As an array too, in which each string's place depends on the layout.
  queue.enqueue_many([np.array(list(_STRINGS.values()), object)])
  received = [queue.dequeue().numpy() for _ in _STRINGS]
  received += list(queue.dequeue_many(len(_STRINGS)).numpy())
  for (kind, sent), got in zip(2 * list(_STRINGS.items()), received):
    if got != sent:
      raise AssertionError(
        f"The {kind} string {sent[:30]!r} came out of a queue as {got[:30]!r}."
      )
