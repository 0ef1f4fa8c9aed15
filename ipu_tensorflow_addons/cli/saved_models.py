"""Estimates the profile of a saved model, which anyone may have written."""

from __future__ import annotations

import inspect
import os
import re
import zipfile
from typing import Any, Sequence

# First, for its check of TensorFlow. It also registers our layers.
import ipu_tensorflow_addons.keras  # noqa: F401

# isort: split
from tensorflow import keras

from ipu_tensorflow_addons.estimation import profiles
from ipu_tensorflow_addons.planning import checks

# Keras 2.13 to 2.15 go on loading, with an unknown layer's name in its place.
_NAME_AS_LAYER = re.compile(
  r"layer=(\w+) of type <class 'str'>|^'str' object is not callable"
)


def _load(path: str) -> Any:
  load = keras.models.load_model
  has_safe_mode = "safe_mode" in inspect.signature(load).parameters
  if has_safe_mode and zipfile.is_zipfile(path):
    return load(path, compile=False, safe_mode=True)
  if has_safe_mode and path.endswith(".keras") and os.path.isfile(path):
    raise ValueError("It is cut short, or is not a .keras archive.")

  # Not every Keras applies safe mode to the other formats.
  class Lambda(keras.layers.Layer):
    @classmethod
    def from_config(cls, config: Any) -> Any:
      raise ValueError(
        f"The Lambda layer {config.get('name')} can hold Python code, which "
        "is never run from a file."
      )

  return load(path, compile=False, custom_objects={"Lambda": Lambda})


def _gist(error: BaseException) -> str:
  """Keras wraps an error in others, each with a whole config in its text."""
  while error.__cause__ or error.__context__:
    error = error.__cause__ or error.__context__  # type: ignore[assignment]
  if unknown := _NAME_AS_LAYER.search(str(error)):
    return f"Unknown layer {unknown[1] or 'class'}"
  # Keras 3 names the layer, and then gives the cause in bold.
  text = re.sub(r"\.\s+\x1b\[1m", ": ", str(error).strip())
  return re.split(r"\.\s|\.$|\n|\x1b| for '\{\{node", text)[0][:300]


def profile(
  path: str,
  batch_size: int | None,
  ipu: str,
  input_shapes: Sequence[Sequence[int]] | None,
) -> Any:
  try:
    model = _load(path)
  except Exception as error:
    raise ValueError(
      f"Keras cannot load it safely ({_gist(error)}). Give a whole model, "
      "saved by this Keras. If it has code of your own, give the JSON of its "
      "`create_model_profile` instead."
    ) from None
  try:
    return profiles.estimate(model, batch_size, ipu, input_shapes)
  except checks.FormatError as error:
    raise ValueError(error) from None
  except Exception as error:
    raise ValueError(
      f"It cannot be traced ({_gist(error)}). Check --batch-size and "
      "--input-shape."
    ) from None
