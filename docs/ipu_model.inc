.. _ipu-model:

The built-in IPU model
----------------------

:ref:`running` shows how to turn it on.

.. warning::

   The model was built from Graphcore's published sources for SDK 3.4. It has
   not been compared with hardware, or with Poplar's IPU Model.

What it reproduces
~~~~~~~~~~~~~~~~~~

Replicas
   A model has as many as fit the configured IPUs. Batches are dealt to them
   whole, and their gradients are **summed**. Logs show the last replica's
   metrics unless `set_replication_options` says otherwise. Cross-replica
   operations and their gradients exchange values.

Accumulation and pipelines
   Their arithmetic, stage assignments and schedules' rules, with
   `steps_per_execution` and the times at which callbacks fire.

Custom loops
   Infeed and outfeed queues, `loops`, `scopes`, `ipu_compiler.compile` and the
   TensorFlow 1 optimizers, in graph mode too. `tf.device("/device:IPU:0")` does
   what `ipu_scope` does, though tensors do not report that device.

Operations
   Those of `ipu.ops` that Keras programs use, and the ones that this package's
   Poplar back end calls. So its layers take the path that they would on an SDK.

Refusals
   `IPUConfig`, `TF_POPLAR_FLAGS` and Keras raise the SDK's types of error for
   what an IPU refuses: partial batches, unknown shapes, step counts that do not
   divide, a variable in stages on two IPUs, and so on. A pipeline that
   :ref:`loses a mask <masks-in-pipelines>` is refused too.

`popdist` behaves as in a single process, and `libpvti` traces nothing.

What it does not
~~~~~~~~~~~~~~~~

- **Cycles and tile memory.** A model that is too large for an IPU still runs.
  Options that only steer Poplar's compiler are checked and ignored.
- **Stochastic rounding**, the precision of partial sums, and an IPU's stream of
  random numbers. Seeded runs repeat, with TensorFlow's numbers.
- **Synthetic data.** The flags are checked, and the real data is used.
- **Distributed batch normalization.** It warns, and each replica uses its own
  statistics.
- **Variables that differ between replicas.** Under Keras, replicas share the
  weights, so each in turn updates moving statistics. In a custom loop each
  replica starts from the same values, and the first one's changes remain.
- **Branches that differ between replicas.** If a branch or loop holds a queue
  or a cross-replica operation, every replica follows the first one's condition.
- `reset_ipu_seed(experimental_identical_replicas=True)`. It warns, and each
  replica draws its own numbers.
- `train_on_batch` with replicas, accumulation or a pipeline, where an update
  takes several batches. It raises `NotImplementedError`; use `fit`.
- **An optimizer's view of one replica.** In `fit`, gradients are summed before
  the optimizer sees them, so a `gradient_aggregator` does not replace the sum.

C++ custom operations, estimators, multi-process runs, `pva` reports, export for
serving, automatic loss scaling and `pipelining_ops.pipeline` can be imported.
Using one raises `NotImplementedError`, with its name.

Keras 2.6 programs on a later Keras
~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~

With the model installed, Keras 2.11 to 2.15 give `keras.optimizers` the classes
that they call `legacy`, and `keras.engine` and `keras.optimizer_v2` import.

With the model installed, and only then, Keras 3 also accepts:

- an integer `shape`, `batch_input_shape`, `as_list()` on a shape, and
  TensorFlow's functions on the tensors of a functional model;
- `Input` and `add_weight` with Keras 2's order of arguments, a layer's `weights`
  argument, and a `tf.Variable`, or a list or dictionary of them, as an attribute
  of a layer or a metric;
- `gradient_transformers`, `_set_hyper`, TensorFlow 1 optimizers, and
  `LossScaleOptimizer(dynamic=False)`;
- subclasses of `Adam`, `SGD` and `Optimizer` with Keras 2's hooks, such as
  `_resource_apply_dense`. Any other base raises `NotImplementedError`, as do
  the hooks that come before the sum, such as `_transform_loss`;
- `add_metric` in a layer's `call`, `reset_states`, `lr` in the logs, and Keras
  2's order of `compile`'s arguments and of `evaluate`'s results;
- Keras 2's paths and arguments for saving and loading, and its checkpoints: see
  :ref:`running`;
- resuming a stock optimizer from an h5 file, whichever Keras wrote it. If its
  state does not fit, as Keras 2's `Nadam`'s does not, training raises an error;
- patterns matched against a weight's `name`, which includes its layer's;
- imports of `keras.optimizer_v2`, and of `training_ops` and `tracking` from
  `tensorflow.python.training`.

These still need Keras 2:

- private modules such as `keras.engine`, and a `/` in a layer's name;
- `add_loss` and `add_metric` on the tensors of a functional model;
- `load_model` of a SavedModel, and of an h5 file with Keras 2's op layers;
- `base_dtype` on a weight's `dtype`, which is a string;
- `gradient_aggregator`, `variables()` and `get_slot` on a stock optimizer;
- an optimizer's own `minimize`. Keras 3's `fit` would never call it, and so
  raises `NotImplementedError`.
