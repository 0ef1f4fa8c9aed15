"""The one engine under `ipu` and `keras.ipu`, neither of which it imports.

A *program* is a function that is traced for one replica. Tracing reads no
configuration: it leaves `markers` wherever the configuration will matter.

  system, attachment    The configured devices, and a simulated pod's.
  placement, sharding   Which device, and which of its IPUs, an operation is on.
  tracing, variables    Helpers for graphs, and for the variables that they use.
  programs, sessions    Run a program, eagerly or in a TensorFlow 1 session.
  compiler              Rewrites a program for the configuration in force, by
                        `floats`, `randomness`, `kernels` and then `lockstep`.
  float_operations      Names the operations that `floats` applies to.
  loose_operations      Has `floats` apply to what is on an IPU in no program.
  replica_variables     Gives each replica its own copy of what it writes.
  turns                 Spares replicas the lockstep, where that is safe.
  collectives           What replicas exchange.
  accumulation          Combines the gradients of a group of micro-batches.
  pipelines, schedules  Run a group through stages, or refuse to.
  feeds, synthetic      What infeeds and outfeeds carry.
"""
