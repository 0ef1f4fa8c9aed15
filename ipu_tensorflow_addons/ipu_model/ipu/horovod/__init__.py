"""`ipu.horovod`, which SDKs before 3.1 had. A rank is an instance."""

from __future__ import annotations

import os

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.ipu_model.ipu import popdist
from ipu_tensorflow_addons.ipu_model.ipu.distributed import host_collective_ops

init = popdist.init
shutdown = popdist.finalizeBackend
rank = popdist.getInstanceIndex
local_rank = popdist.getLocalInstanceIndex
size = popdist.getNumInstances

Average, Sum = tf.distribute.ReduceOp.MEAN, tf.distribute.ReduceOp.SUM


def local_size() -> int:
  """Returns how many instances this host has."""
  return int(os.environ.get("MPI_LOCALNRANKS", size()))


def allreduce(
  tensor: TensorLike, op: tf.distribute.ReduceOp | None = None
) -> tf.Tensor:
  """Returns the mean of the instances' values, or with `op=Sum` their sum."""
  return host_collective_ops.allreduce(tensor, op or Average)


def allgather(tensor: TensorLike, name: str | None = None) -> tf.Tensor:
  """Returns the instances' values, joined along their first axis."""
  return tf.concat(tf.unstack(host_collective_ops.allgather(tensor)), 0)


def broadcast(
  tensor: TensorLike, root_rank: int, name: str | None = None
) -> tf.Tensor:
  """Returns one instance's value."""
  return host_collective_ops.allgather(tensor)[root_rank]
