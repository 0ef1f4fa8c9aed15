"""`ipu.distributed`: exchanges between the instances of a run."""

from ipu_tensorflow_addons.ipu_model.ipu.distributed import host_collective_ops

allgather = host_collective_ops.allgather
allreduce = host_collective_ops.allreduce
broadcast = host_collective_ops.broadcast
