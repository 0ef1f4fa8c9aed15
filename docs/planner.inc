.. _planner:

The pipeline planner
--------------------

:ref:`planning` is the guide. A profile has one entry for each call of a layer,
in the order of `get_pipeline_stage_assignment`, with nested models opened up.

The search
~~~~~~~~~~

It finds the exact least sum of the largest compute and the largest transfer of
any stage. A stage's transfer is what it receives and sends, plus both of the
host's transfers. Each takes its link's idle cycles, plus its bytes at the link's
rate. Every stage has a layer and fits in memory, and calls of one layer, or that
share a variable, stay together. So do the calls between which a Keras mask
passes on its way to a layer that uses it, or to the loss, since
:ref:`a mask does not cross a stage <masks-in-pipelines>`.

A tie goes to the least transfer. Then, from the last stage backwards, it goes to
the earliest cut that is best for the layers up to that stage's end.

`tools/bazel run //benchmarks:planning` times it once on each of four kinds of
profile, here on one core of an x86-64 CPU. The peer is the method of Graphcore's
package, a dynamic programme for every cap on transfer, written anew in NumPy.

================ ================== ================== ==================
Profile          100 layers, 4      1,000 layers, 16   5,000 layers, 16
                 IPUs, peer ÷ ours  IPUs, seconds      IPUs, seconds
================ ================== ================== ==================
Random           110                0.36               3.3
Equal layers     1.2                0.29               3.1
Transfer-bound   129                0.44               6.5
Close trade-offs 3.4                3.6                18
================ ================== ================== ==================

The process peaks at 41 MiB for 1,000 layers, and 62 MiB for 5,000. In the last
row, hundreds of partitions nearly tie. Times here vary twofold between runs.

The estimates
~~~~~~~~~~~~~

The model is traced for inference, and nothing runs. Each operation in the graph
takes 150 cycles to synchronize, and moves 4 bytes a cycle on each of 1,472
tiles. A matrix product or convolution moves its operands and result, and does
its FLOPs at the IPU's peak. Any other moves its largest tensor, or what it
selects. Reshapes and constants are free, a loop counts each step, and a
condition its slowest branch. Nothing is fused.

====== ========== ============ ============
IPU    Clock, GHz FP16 TFLOP/s FP32 TFLOP/s
====== ========== ============ ============
`bow`  1.85       349          87.1
`mk2`  1.325      250          62.4
`c600` 1.5        280          70
====== ========== ============ ============

Each has 897 MiB. The C600's clock and FP32 rate are unconfirmed. Links are as in
the example of Graphcore's planner: 70 GB/s and 3,000 idle cycles between IPUs,
and 7 GB/s and 50,000 to the host.

A layer's memory is its variables and constants, and the most bytes of tensors
that are alive at once. A variable counts at its first use. If a size or a loop's
length depends on the data, the profile's `notes` name the layer.

What a subclassed model does between its layers, loops and branches included, is
charged to the next layer that needs it. A `tf.function` there is never cut.
Keras 3 does not record such a model's input dtypes, so give `input_shapes` a
`tf.TensorSpec` for any that is not float32.

===================== =========== =========== ============ ==================
Model                 Parameters  Published   GFLOP        Published
===================== =========== =========== ============ ==================
ResNet-50             25,636,712  25,636,712  7.72         7.6 (He et al.)
BERT-Base, 128 tokens 109,482,240 109,482,240 22.35        22.5 (MobileBERT)
===================== =========== =========== ============ ==================

FLOPs are those of products and convolutions, two for each multiply-add.

Files
~~~~~

A saved model
   A `.keras` file or directory, an HDF5 file or, on Keras 2, a SavedModel. See
   :ref:`what may be in one <untrusted-models>`.

A profile
   A `ModelInfo`, with whole numbers up to 10^12. Ours add `version` (1),
   `source` (estimated or measured), `ipu`, `batchSize`, `notes`, `layerFlops`,
   `layerParameters`, `tiedLayers` (lists of the calls that share a variable) and
   `maskedLayers` (pairs of calls between which a needed mask passes). Those of
   Graphcore's package load too. A profile without `maskedLayers` says nothing of
   masks, so its plan has a note if a layer makes one.

A cluster
   An `IPUClusterInfo`, and perhaps a `version` (1). `memory` is in MiB, a GB is
   2^30 bytes, and `connection` has an entry for each of up to 256 IPUs. The
   profile's cycles stay as they are.

   .. code-block:: json

      {"clock": 1.85e9, "memory": 897, "connection": [
        {"recvGBps": 7, "recvIdleCycle": 50000, "sendGBps": 70, "sendIdleCycle": 3000},
        {"recvGBps": 70, "recvIdleCycle": 3000, "sendGBps": 7, "sendIdleCycle": 50000}]}

A plan, from `--json`
   It has `version` (1), `source` (always estimated), `profileSource` (estimated,
   measured or unknown), `notes`, `batchSize`, `cluster`, `memoryLimit`, `gain`,
   `partition`, `cycles`, `fits`, `bottleneck` (an IPU for `compute` and one for
   `transfer`) and `stages`. Each stage has `layers`, `compute`, `transfer` and
   `memory`, in bytes. `even` has the last five fields for the even split.

.. _untrusted-models:

Files from other people
~~~~~~~~~~~~~~~~~~~~~~~

`plan` runs nothing that a file names. It rebuilds the model from its config,
uncompiled. It reads no weights or assets, so it follows no HDF5 link and loads
no pickle, and it counts weights without making them. A config may name:

- Keras's layers, operations, initializers, regularizers, constraints, dtype
  policies and activations, and this package's layers;
- in an op layer, TensorFlow's functions that only compute, such as those of
  `tf.math`, `tf.nn` and `tf.linalg`;
- in a `Lambda` on Keras 3, a function of `keras.ops` or `keras.activations`.

All else is refused: Python code, other modules, `TFSMLayer`, wrappers of other
frameworks' layers, feature columns, and a vocabulary that is given as a path.
A SavedModel may have layers of any class, since it holds their graphs. It is
refused if one has an operation that does more than compute, such as reading a
file, printing or calling Python.

=============================================== ================================
What                                            Limit
=============================================== ================================
Any file                                        No pipe or device
Calls of layers, with nested models opened up   5,000
A model's config, once decompressed             128 MiB, nested 200 deep
Each of a SavedModel's two `.pb` files          256 MiB
Memory to build and trace a model, on Linux     3 GiB, beyond TensorFlow's own
Processor time for that                         60 s, and 0.25 s for each call
A profile or a cluster                          64 MiB, 4 million values, nested
                                                100 deep
=============================================== ================================

For a model of your own that is refused, give `plan` its :ref:`profile <planning>`.

What differs from Graphcore's package
~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~

Nothing is compiled or run, even with an SDK. `usePoplarEstimation=False` and a
`create_dataset` get a warning, and estimates.

These read Poplar's `pva` reports, and raise `NotImplementedError`:

- `partition.parse_layer_profile`;
- `partition_evaluate.profile_pipelined_model` and
  `parse_pipelined_model_profile`;
- all of `pva_utils`: `check_report`, `get_control_code`, `get_exec_step_cycle`,
  `get_internal_exchange_code`, `get_layer_cycle`, `get_max_live_memory`,
  `get_parameter_from_always_live`, `get_parameter_from_not_always_alive`,
  `get_pipeline_stage_cycles`, `get_program_step_cycle`, `get_single_ipu_cycles`,
  `get_total_memory`, `get_vertex_code` and `get_vertex_instance_state`.

`profiler` has been tested only on the IPU model, with a mock `ReportHelper`. It
and `get_assignment_layer_type` take no layer of a subclassed model.

These give other results, since the original's were wrong:

- Bad input, or a model that does not fit, raises ValueError.
- A stage is charged for its own outputs, and not for the next layer's.
- Early outputs are carried to the end, and a reused layer's parameters count
  once.
- A search tries each list's first value, gives `[0, L]` for one IPU, and takes
  only a ValueError to mean that settings are unworkable.
- Layer types tell apart floats, and keys that only contain `name`.
