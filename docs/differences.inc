.. _differences:

Differences
-----------

From Graphcore's package
~~~~~~~~~~~~~~~~~~~~~~~~

Every class
   Runs on any device, and in any of Keras's float dtypes and mixed policies.
   Setting an attribute does what the argument does, or raises an error. Configs are plain
   JSON and hold every argument. Once `ipu_tensorflow_addons.keras` is imported,
   saved models load with no `custom_objects`. Those saved by Graphcore's
   package still need them.

`PopnnLSTM`, `PopnnGRU`
   Take masks, `go_backwards`, `recurrent_dropout`, `use_bias=False`, `unroll`,
   regularizers, constraints and Keras's activation functions, and work in
   `Bidirectional`. Dropout applies only in training, `seed` seeds the kernels,
   and there is a `reset_states`.

   Poplar has no masks, no recurrent dropout and not Keras 3's `hard_sigmoid`, and
   the gradient of its own is wrong. For those an IPU runs the portable kernel,
   after one warning.

`v1` layers
   Outputs past `seq_len` are always zero, and a length of 0 keeps the initial
   state. `PopnnDynamicGRU` takes `reset_after`. `PopnnAUGRU` follows
   `bias_initializer`, and its unused `biases` is not trainable.

Normalization
   `gamma` and `beta` start as ones and zeros, not as random values. Only the
   sizes of the channels, or of `axis`, must be known. `LayerNormalization` takes
   regularizers and constraints, and an unsorted `axis` reloads.

   Places that a mask leaves out count for nothing. Where that changes the
   statistics, an IPU runs the portable kernel, after one warning.

`Dropout`, `AssumeEqualAcrossReplicas`
   Always have a gradient, and pass masks on. `noise_shape` may be a tensor, or
   have None entries. With no `seed`, masks follow `tf.random.set_seed`. On
   Keras 3 they do so under XLA too, if the seed is set before the layer is made.

`Embedding`
   Takes ids of any dtype, `mask_zero`, `input_length`, regularizers and a
   constraint. An id outside the table gives zeros, on an IPU too.

`Dense`, `ConvertToF8`, `ConvertFromF8`
   `build` makes the 8-bit weights, from `kernel_initializer`, and they are not
   trainable. Inputs may have any rank, and be a tuple or a `QuarterTensor`.
   float32 values beyond float16's range survive if the scale covers them.
   They pass masks on, and `.h5` files of either package load.

CTC
   `CTCPredictionsLayer` returns the most probable path whatever `top_paths` is.
   A negative `blank_index` counts from the end. The loss of an empty batch is 0.

`EffectiveTransformer`
   Takes hidden states, `[batch, tokens, features]`, as well as token rows, and
   is then an encoder block. Every token row gets its context and its gradient.
   The original gave zeros for the last row, and for all rows from the first
   full one. Dropout, float16 and lengths of shape `[N]` work. `max_batch_size`
   and `sequences_per_iter` do not limit memory. Dropout applies only in
   training, where the original's `training` is true by default.

Optimizers
   Take sparse gradients, as their dense sums. AMSGrad takes any `vhat_dtype`,
   and LAMB an `epsilon` of None. LAMB refuses a string in place of a list of
   patterns.

   In half precision a step is float32's, but for rounding. It is worked out in
   float32 whatever `optimizer_compute_precisions` says, and then rounded to
   that dtype. In a float16 `v` or `vhat`, a negative number stands for a
   positive one below 2**-17 or above 65504. Slots that Graphcore's package wrote
   keep their meaning here, but it cannot train on from ours in float16.

From stock Keras
~~~~~~~~~~~~~~~~

Programs and trained weights depend on these, so they stay.

`PopnnLSTM`, `PopnnGRU`
   The third weight is `biases`, and none is nested in a cell. So `set_weights`
   takes stock weights, but checkpoints differ. The string `"hard_sigmoid"` is
   always Keras 2's function. One dropout mask serves all gates. A mask is followed even where
   Keras 3's layers lose it, as when `initial_state` is given.

`GroupNormalization`
   Channel c is in group `c % groups`, unless `strided_channel_grouping=False`.
   The default is 2 groups, not 32.

Every normalization
   The output at a masked place is `beta`, whatever the input there.

`Dropout`
   `seed` is a pair of integers, and makes the mask the same on every call.

`Embedding`
   Takes only `[batch, length]`. Its gradient is dense, and an id outside the
   table is no error.

CTC
   The blank is class 0 by default, and the data is log-probabilities. The
   loss's gradient is the softmax minus the labels' posterior, which is the true
   gradient once it has passed back through a log-softmax.

`EffectiveTransformer`
   A length beyond the width of a row means the whole row. On token rows, padded
   keys take part in the softmax, as zeros, and scores are not scaled.

Optimizers
   On either Keras, a schedule is given the step as a float, and gradients are
   clipped after the replicas' sum. `decay` cannot be changed. Nor, after the
   first step, can a slot's dtype, or a `momentum` that was 0.

`AdamIpuOptimizer`
   Adds `epsilon` after debiasing, and `vhat` holds the debiased maximum.

`LAMBIpuOptimizer`
   The two lists of exclusions are independent, and match the layer's name too.
   On Keras 3, `exclude_from_weight_decay` is both the list and Keras's method.
   Each excludes from both `weight_decay_rate` and `weight_decay`.

.. _masks-in-pipelines:

Masks in pipelines
~~~~~~~~~~~~~~~~~~

A pipeline stage hands on plain tensors, so a Keras mask does not reach the next
one. If a later layer needs the mask, or the loss and the metrics do, the
pipeline raises ValueError. A mask that nothing needs is no obstacle, and
`predict` has no loss to need one.

Keep the mask in one stage, or do without `mask_zero` and `Masking`. Then give
the layers a tensor, as below, and the loss a `sample_weight`:

.. code-block:: python

   with keras.ipu.PipelineStage(0):
     x, mask = layers.Embedding(1000, 32)(ids), tf.not_equal(ids, 0)
   with keras.ipu.PipelineStage(1):
     y = layers.LSTM(64)(x, mask=mask)

The built-in model, the planner and `apply_partition` check any model. With an
SDK, this package's Keras layers make the check, so it covers a model that has
at least one of them.

Saving
~~~~~~

Our optimizers resume from `.keras`, `.weights.h5`, `.h5`, Keras 2's SavedModel
and checkpoints: with loss scaling, with slots of any dtype, and after a layer has
been frozen. Other optimizers resume as far as stock Keras lets them.

If the state in a file does not fit, the model still loads, and training raises an
error. Weights that were saved with another class of optimizer load as they do in
stock Keras, with a warning, and leave the optimizer as it was.

As with stock layers, `.keras` and `.h5` files hold neither the `states` of a
stateful layer nor the position of the random generator. On Keras 3,
`model.export` writes a SavedModel for inference alone, and `tf.saved_model.save`
keeps the optimizer too.

The package wraps a few of Keras's and TensorFlow's private functions for saving
and loading. They restore its optimizers, a `LayerNormalization`'s `axis`, and an
8-bit `Dense`'s weights in Graphcore's order. Other classes are not affected.

Limits of Keras 3
~~~~~~~~~~~~~~~~~

- `tf.compat.v1.nn.rnn_cell.LSTMStateTuple` raises an error. Import the class
  from `ipu_tensorflow_addons.v1.layers`.
- Models have no `reset_states`. Call each layer's.
- `Bidirectional` cannot return the sequences of a `time_major` layer, and says
  so.
- The optimizers lack TensorFlow 1's `get_updates` and `get_gradients`.
- `fit` never calls an optimizer's `minimize`, `_compute_gradients` or
  `_get_gradients`, so it refuses a subclass of ours that overrides one.
- A `v1` layer cannot be part of a Keras model, and says so.
- The 8-bit layers and the CTC decoders use operations that ONNX and TFLite lack.
