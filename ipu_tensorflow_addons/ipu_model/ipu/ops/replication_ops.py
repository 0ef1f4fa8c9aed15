"""`ipu.replication_ops`: tells a replica which one it is."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons.ipu_model.runtime import collectives


def replication_index(name: str | None = None) -> tf.Tensor:
  """Returns this replica's index, as an int32 scalar."""
  return collectives.replica_index()
