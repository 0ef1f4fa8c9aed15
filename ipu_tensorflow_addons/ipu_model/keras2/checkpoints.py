"""Saves and loads Keras 3 models as TensorFlow checkpoints, as Keras 2 does."""

from __future__ import annotations

import os
import warnings
from typing import Any

import keras
import tensorflow as tf

from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.checkpoints import (
  checkpoint_graph,
  restoration,
)
from ipu_tensorflow_addons.ipu_model.keras2 import files

_unpatched_read = tf.train.Checkpoint.read


def save(
  model: keras.Model, prefix: str, options: tf.train.CheckpointOptions | None
) -> None:
  """Writes a checkpoint, and notes it for `tf.train.latest_checkpoint`."""
  tf.train.Checkpoint(model).write(prefix, options)
  directory, name = os.path.split(prefix)
  if files.is_local(directory):
    # Given a relative directory, TensorFlow would make `name` relative to it.
    directory = os.path.abspath(directory)
  tf.compat.v1.train.update_checkpoint_state(directory, name or "./")


def load(
  model: keras.Model,
  prefix: str,
  skip_mismatch: bool,
  options: tf.train.CheckpointOptions | None,
) -> restoration.Restoration:
  """Restores a model and its optimizer, and returns the status.

  Raises:
    ValueError: If a weight has no stored value of its shape, or a stored value
      has no weight. With `skip_mismatch`, that is only a warning.
  """
  on_mismatch: Any = warnings.warn if skip_mismatch else _refuse_mismatch
  status = restoration.Restoration(prefix, model, on_mismatch)
  if status.restore_weights(model, needing_all=True):
    # TensorFlow restores what is not a weight, such as tables and seeds.
    _unpatched_read(
      tf.train.Checkpoint(model), prefix, options
    ).expect_partial()
    restoration.cancel_deferred_reads(model)
  status.restore_optimizer_of(model, checkpoint_graph.ROOT)
  return status


def _refuse_mismatch(problem: str) -> None:
  raise ValueError(
    f"{problem} Load it into a model like the one that was saved, or pass "
    "skip_mismatch=True to load only the weights that fit."
  )


@patching.wraps("keras.Model.compile", when=KERAS_3)
def restore_optimizer_on_compile(
  compile: patching.Function, model: keras.Model, *args: Any, **kwargs: Any
) -> None:
  """Keras 2 restores an optimizer that a model gets after `load_weights`."""
  compile(model, *args, **kwargs)
  restoration.restore_pending_optimizer(model)


@patching.wraps("tensorflow.train.Checkpoint.read", when=KERAS_3)
def restore_keras_objects(
  read: patching.Function,
  checkpoint: tf.train.Checkpoint,
  save_path: files.PathLike,
  options: tf.train.CheckpointOptions | None = None,
) -> Any:
  """TensorFlow cannot restore Keras 2's slots, or weights not yet built."""
  root = checkpoint._saver._graph_view.root
  if not (
    tf.executing_eagerly()
    and _holds_keras_objects(root)
    and _has_objects(save_path)
  ):
    return read(checkpoint, save_path, options)
  ours = restoration.Restoration(os.fspath(save_path), root, warnings.warn)
  ours.refuse_doubts()  # Before TensorFlow has changed anything.
  status = read(checkpoint, save_path, options)
  ours.restore_all()
  return status


def _has_objects(prefix: files.PathLike | None) -> bool:
  """Returns whether TensorFlow 2 has written a checkpoint at a prefix."""
  if prefix is None or not tf.io.gfile.exists(f"{os.fspath(prefix)}.index"):
    return False
  reader = tf.train.load_checkpoint(os.fspath(prefix))
  return reader.has_tensor(checkpoint_graph.GRAPH_KEY)


def _holds_keras_objects(root: Any) -> bool:
  parts = tf.train.TrackableView(root).descendants()
  return any(isinstance(part, (keras.Layer, keras.Optimizer)) for part in parts)
