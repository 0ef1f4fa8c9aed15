"""Checks converted models against the predictions that ipu_lstm.py saved.

It needs neither TensorFlow nor ipu_tensorflow_addons: only ONNX Runtime, and
Keras with the back end that KERAS_BACKEND names.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import keras
import numpy as np
import onnxruntime

_TOLERANCE = 1e-4


def predict(path: Path, rows: np.ndarray) -> tuple[str, np.ndarray]:
  """Returns the name of the runtime, and what it computes."""
  if path.suffix == ".onnx":
    session = onnxruntime.InferenceSession(path)
    return "ONNX Runtime", session.run(None, {"rows": rows})[0]
  model = keras.saving.load_model(path)
  return keras.backend.backend(), model.predict(rows, verbose=0)


def main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument("old", type=Path, help="the directory of ipu_lstm.py")
  parser.add_argument("models", type=Path, nargs="+", help=".keras or .onnx")
  arguments = parser.parse_args()
  rows = np.load(arguments.old / "sample.npz")["rows"]
  expected = np.load(arguments.old / "predictions.npy")
  for path in arguments.models:
    runtime, predictions = predict(path, rows)
    difference = np.abs(predictions - expected).max()
    print(f"{path.name} under {runtime}: largest difference {difference:.1e}")
    if not difference <= _TOLERANCE:
      sys.exit(f"That is more than {_TOLERANCE}.")


if __name__ == "__main__":
  main()
