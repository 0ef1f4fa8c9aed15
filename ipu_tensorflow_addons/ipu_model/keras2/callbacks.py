"""Has Keras 3's callbacks take and report what those of Keras 2.6 do."""

from __future__ import annotations

import os
from typing import Any

import keras

from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.ipu_model.keras2 import files


@patching.wraps(
  "keras.callbacks.LearningRateScheduler.on_epoch_end",
  "keras.callbacks.ReduceLROnPlateau.on_epoch_end",
  when=KERAS_3,
)
def log_the_rate_as_lr(
  on_epoch_end: patching.Function,
  callback: keras.callbacks.Callback,
  epoch: int,
  logs: dict[str, Any] | None = None,
) -> None:
  """Keras 2 logs the learning rate as `lr`."""
  on_epoch_end(callback, epoch, logs)
  if logs and "learning_rate" in logs:
    logs["lr"] = logs["learning_rate"]


@patching.wraps("keras.callbacks.ModelCheckpoint.__init__", when=KERAS_3)
def checkpoint_to_any_path(
  init: patching.Function,
  callback: keras.callbacks.ModelCheckpoint,
  filepath: files.PathLike,
  *args: Any,
  **kwargs: Any,
) -> None:
  """Keras 2 takes any path, where Keras 3 insists on a suffix."""
  names = ("monitor", "verbose", "save_best_only", "save_weights_only")
  arguments = {**dict(zip(names, args)), **kwargs}
  only_weights = arguments.get("save_weights_only")
  suffix = files.WEIGHTS_SUFFIX if only_weights else ".keras"
  period = kwargs.pop("period", 1)
  # Only the constructor checks the path. The patched `save` takes any.
  init(callback, f"placeholder{suffix}", *args, **kwargs)
  callback.filepath = os.fspath(filepath)
  callback.period, callback.epochs_since_last_save = period, 0


@patching.wraps("keras.callbacks.ModelCheckpoint.on_epoch_end", when=KERAS_3)
def checkpoint_once_in_a_period(
  on_epoch_end: patching.Function,
  callback: keras.callbacks.ModelCheckpoint,
  epoch: int,
  logs: dict[str, Any] | None = None,
) -> None:
  """Keras 2 takes a `period`, the number of epochs between checkpoints."""
  callback.epochs_since_last_save += 1
  if callback.epochs_since_last_save >= callback.period:
    callback.epochs_since_last_save = 0
    on_epoch_end(callback, epoch, logs)
