"""Applies the patches that let a Keras 2.6 program run on a later Keras."""

from __future__ import annotations

import types

from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.keras2 import (
  calls,
  dropped_masks,
  marks,
  revisions,
  weight_lists,
)
from ipu_tensorflow_addons.ipu_model.keras2 import masked_losses, moved_names


def patch_modules() -> list[types.ModuleType]:
  """Imports and returns the modules whose patches this Keras needs."""
  if not KERAS_3:
    return [moved_names, masked_losses]
  # These can be imported only on Keras 3.
  from ipu_tensorflow_addons.ipu_model.keras2 import (
    arguments,
    attributes,
    callbacks,
    checkpoints,
    conv_lstm,
    hdf5,
    hooks,
    loss_scaling,
    losses,
    masks,
    metrics,
    op_layers,
    optimizers,
    plain_variables,
    refusals,
    removed_names,
    resuming,
    saving,
    seeds,
    shapes,
    signatures,
    tracking,
    v1_optimizers,
    variable_names,
    weight_files,
  )

  return [
    # Names.
    moved_names,
    removed_names,
    attributes,
    refusals,
    # Layers and metrics.
    arguments,
    shapes,
    variable_names,
    plain_variables,
    op_layers,
    seeds,
    metrics,
    masks,
    conv_lstm,
    # Training.
    optimizers,
    hooks,
    loss_scaling,
    losses,
    masked_losses,
    v1_optimizers,
    callbacks,
    # Files.
    marks,
    calls,
    dropped_masks,
    revisions,
    weight_lists,
    tracking,
    checkpoints,
    hdf5,
    weight_files,
    saving,
    resuming,
    # Last, so that the others are given Keras 3's arguments.
    signatures,
  ]


def install() -> None:
  """Patches Keras and TensorFlow, for the rest of the process."""
  patching.apply(*patch_modules())
