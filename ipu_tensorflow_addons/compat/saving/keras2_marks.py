"""Tells whether stored weights are for Keras 2's layers.

They are if Keras 2 wrote them. A model that loads such weights is marked, and
its mark is saved with them, so that they keep their meaning.
"""

from __future__ import annotations

import re
import zipfile
from pathlib import Path
from typing import Iterable

import h5py
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer

# The name of a mark, with Keras 2's minor release. Stored weights hold it, so
# it can never change.
_MARK = "_keras_2_{}"
_MARKS = re.compile(_MARK.format(r"(\d+)"))


def mark(model: Layer, release: int) -> None:
  """Gives a model a part with no weights, which Keras and TensorFlow save."""
  for name in marks_of(model):
    del model.__dict__[name]
    model._delete_tracking(name)
  name = _MARK.format(release)
  model.__dict__[name] = keras.layers.Identity(name="keras_2")  # For Keras.
  model._track_trackable(tf.Module(), name)  # For TensorFlow.


def marked_release(names: Iterable[str]) -> int | None:
  """Returns the release in any mark among the names of attributes or groups."""
  marks = filter(None, map(_MARKS.fullmatch, names))
  return next((int(mark[1]) for mark in marks), None)


def marks_of(model: Layer) -> list[str]:
  """Returns the names under which a file must keep a model's mark."""
  return list(filter(_MARKS.fullmatch, vars(model)))


def release_of_version(version: object) -> int | None:
  """Returns the minor release in a version of Keras 2, and else None."""
  match = re.match(r"(?:b')?2\.(\d+)", str(version))
  return int(match[1]) if match else None


def release_of_file(path: Path) -> int | None:
  """Returns the release of Keras 2 whose layers an h5 or .keras file is for."""
  if h5py.is_hdf5(path):
    with h5py.File(path, "r") as file:
      version = file.attrs.get("keras_version")
      return marked_release(file) or release_of_version(version)
  if zipfile.is_zipfile(path):
    weights = zipfile.Path(path, "model.weights.h5")
    if weights.exists():
      with weights.open("rb") as stream, h5py.File(stream, "r") as file:
        return marked_release(file)
  return None
