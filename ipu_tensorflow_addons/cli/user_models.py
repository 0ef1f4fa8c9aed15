"""Runs the function that `--model` names, as `ipu-addons run` would."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
import traceback
from pathlib import Path
from typing import Any

from ipu_tensorflow_addons import ipu_model
from ipu_tensorflow_addons.cli import errors

# Not `__main__`, so that a script's own training does not start.
_MODULE = "ipu_addons_user_model"


def build(file: str, function: str) -> Any:
  """Returns the Keras model that a function in a Python file makes.

  The built-in IPU model is installed first, for the rest of the process, so the
  file may be written for IPUs and for Keras 2.6.

  Raises:
    ValueError: It failed, or made no model. The message is one line.
  """
  ipu_model.install()
  from tensorflow import keras

  sys.argv = [file]
  sys.path.insert(0, str(Path(file).resolve().parent))
  loader = importlib.machinery.SourceFileLoader(_MODULE, file)
  spec: Any = importlib.util.spec_from_loader(_MODULE, loader)
  module = sys.modules[_MODULE] = importlib.util.module_from_spec(spec)
  try:
    loader.exec_module(module)
    make = getattr(module, function, None)
    model = make() if callable(make) else None
  except (Exception, SystemExit) as error:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == file]
    place = f" at line {lines[-1]}" if lines else ""
    raise ValueError(
      f"{Path(file).name} failed{place}, with {type(error).__name__}: "
      f"{errors.first_sentence(error)}."
    ) from None
  if not callable(make):
    raise ValueError(f"{Path(file).name} has no function named {function}.")
  if not isinstance(model, keras.Model):
    raise ValueError(
      f"{function} must return a Keras model, not {type(model).__name__}."
    )
  return model
