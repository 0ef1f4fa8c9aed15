"""Usage: reload DIRECTORY SUFFIX. Loads models, as another process would.

For each NAME.SUFFIX it writes NAME.npz, with the results that the saving
process should also get.
"""

from __future__ import annotations

import sys
import traceback
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

# For what importing them registers.
from conformance import users_optimizer  # noqa: F401
from ipu_tensorflow_addons import keras  # noqa: F401


def results(model: Any, inputs: list[np.ndarray]) -> list[np.ndarray]:
  """Returns a model's outputs or, if it is compiled, its trained state."""
  if getattr(model, "optimizer", None) is None:
    function = getattr(model, "serve", model)
    tensors = [tf.constant(array) for array in inputs]
    outputs = function(tensors if len(tensors) > 1 else tensors[0])
    return [np.asarray(output) for output in tf.nest.flatten(outputs)]
  for _ in range(2):
    model.train_on_batch(*inputs)
  return [*model.get_weights(), model.optimizer.iterations.numpy()]


def main() -> None:
  directory, suffix = Path(sys.argv[1]), sys.argv[2]
  load = (
    tf.saved_model.load if suffix == "export" else tf.keras.models.load_model
  )
  for path in directory.glob(f"*.{suffix}"):
    try:
      inputs = list(np.load(path.with_suffix(".inputs.npz")).values())
      model = load(str(path))
      if suffix == "saved_model":
        # Keras 2.6 replaces any optimizer that it loads from one.
        model.load_weights(str(path))
      np.savez(path.with_suffix(".npz"), *results(model, inputs))
    except Exception:  # It belongs to this model's test, and not to the others.
      path.with_suffix(".error").write_text(traceback.format_exc())


if __name__ == "__main__":
  main()
