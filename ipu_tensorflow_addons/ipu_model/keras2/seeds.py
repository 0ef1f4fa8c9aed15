"""Has `tf.random.set_seed` fix initial weights and dropout, as in Keras 2.6."""

from __future__ import annotations

import random

from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching


@patching.wraps("tensorflow.random.set_seed", when=KERAS_3)
def seed_initializers_and_dropout(
  set_seed: patching.Function, seed: int | None
) -> None:
  """In Keras 2.6, initial weights and dropout follow TensorFlow's seed.

  Keras 3 draws their seeds from Python's `random`. Its sequence belongs to the
  program, and Keras 2.6 neither reseeds it nor draws from it. So Keras gets a
  generator of its own.
  """
  set_seed(seed)
  seed_generator = keras_internals.module("random.seed_generator")
  seed_generator.python_random = random if seed is None else random.Random(seed)
