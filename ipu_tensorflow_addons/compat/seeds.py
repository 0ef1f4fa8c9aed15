"""Gives a layer a new random seed on each call.

XLA ignores the seeds of TensorFlow's stateful random operations. Keras 3
compiles readily, so its layers keep a counter in a variable instead, and ours
do too. Keras 2's layers use the stateful operations, and have no such state.
"""

from __future__ import annotations

import contextlib
from typing import Any

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import KERAS_3, tf_internals

if KERAS_3:

  class _SeedGenerator(keras.random.SeedGenerator, tf_internals.Trackable):
    """A generator that a SavedModel holds, so that its functions can train.

    Checkpoints leave it out, as they do those of stock layers.
    """

    def _trackable_children(
      self, save_type: str = "checkpoint", **kwargs: Any
    ) -> dict[str, tf.Variable]:
      return {"state": self.state.value} if save_type == "savedmodel" else {}


def _first_seed() -> int | None:
  """Returns a number that follows from TensorFlow's seed, if that is set."""
  # With no seed, `enable_op_determinism` makes this an error.
  with contextlib.suppress(RuntimeError):
    _, seed = tf.compat.v1.random.get_seed(None)
    return seed
  return None


def add_generator(layer: keras.layers.Layer) -> None:
  """Gives a layer the state that `draw` uses, unless it has it already.

  A layer that is made inside a graph gets none until XLA needs it, since
  nothing may own that layer, and a SavedModel could then not hold its state.
  """
  if not (KERAS_3 and tf.executing_eagerly()):
    return
  if hasattr(layer, "_seed_generator"):
    return
  generator = _SeedGenerator(_first_seed(), "seed_generator")
  # Keras refuses new state for a layer that is built.
  was_locked = layer._tracker.locked
  layer._tracker.locked = False
  layer._seed_generator = generator
  layer._tracker.locked = was_locked


def draw(layer: keras.layers.Layer) -> tf.Tensor | None:
  """Returns the layer's next seed, int32 `[2]`, or None if it keeps none."""
  if tf_internals.get_enclosing_xla_context() is not None:
    # A tf.function refuses a variable for a layer that each trace makes anew.
    with tf.init_scope(), contextlib.suppress(ValueError):
      add_generator(layer)
  if not hasattr(layer, "_seed_generator"):
    return None
  seed = tf.cast(layer._seed_generator.next(), tf.int32)
  replica = tf.distribute.get_replica_context()
  if replica is None or replica.num_replicas_in_sync == 1:
    return seed
  # Replicas hold equal copies of the state, but should not share a mask.
  return seed + tf.stack([replica.replica_id_in_sync_group, 0])
