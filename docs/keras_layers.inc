Recurrent layers
----------------

`PopnnLSTM` and `PopnnGRU`, also named `LSTM` and `GRU`, are Poplar's fused
recurrent layers. They take stock Keras's arguments and weights, follow masks, and
work in `Bidirectional`.

>>> sequences = tf.random.normal([2, 7, 3])  # Batch, steps, features.
>>> lstm, stock = layers.LSTM(5), keras.layers.LSTM(5)
>>> expected, _ = stock(sequences), lstm(sequences)
>>> lstm.set_weights(stock.get_weights())
>>> np.allclose(lstm(sequences), expected, atol=1e-5)
True

`partials_dtype`, `options` and `options_bwd` tune Poplar's kernel, and have no
effect on a host.

Embeddings and large products
-----------------------------

An IPU has little memory, so `Embedding` and `SerialDense` can do their work in
`serialization_factor` pieces, one after another. The result is the same.

>>> embedding = layers.Embedding(1000, 16, serialization_factor=4)
>>> logits = layers.SerialDense(1000, 4, "kernel_rows")
>>> tuple(logits(embedding(tf.constant([[5, 8, 0]]))).shape)
(1, 3, 1000)

Unlike stock Keras's, this `Embedding` has a dense gradient, and gives zeros for
an id outside its table.

Normalization
-------------

These layers take their statistics from each sample alone, so they suit the small
batches that fit on an IPU. Masked positions are left out of the statistics.

============================================ ===================================
Layer                                        Normalizes over
============================================ ===================================
`GroupNormalization`, or `GroupNorm`         each group of channels
`InstanceNormalization`, or `InstanceNorm`   each channel
`LayerNormalization`, or `LayerNorm`         the axes that you name
============================================ ===================================

By default, channel c is in group `c % groups`. Here 1 and 3 form one group, and
10 and 30 the other. Stock Keras groups neighbouring channels:

>>> x = tf.constant([[1.0, 10.0, 3.0, 30.0]])
>>> layers.GroupNorm(2)(x).numpy().round().tolist()
[[-1.0, -1.0, 1.0, 1.0]]
>>> like_stock = layers.GroupNorm(2, strided_channel_grouping=False)
>>> like_stock(x).numpy().round().tolist()
[[-1.0, 1.0, -1.0, 1.0]]

Dropout
-------

On an IPU, `Dropout` draws its mask again for the backward pass, instead of
storing it. Its `seed` is a pair of integers, and gives the same mask on every
call, so leave the seed out for training.

>>> dropout, ones = layers.Dropout(0.5, seed=[1, 2]), tf.ones([100])
>>> np.array_equal(dropout(ones, training=True), dropout(ones, training=True))
True

Attention
---------

`EffectiveTransformer` is multi-head attention over padded sequences. Given hidden
states and their lengths, it is a transformer's encoder block. The padding has no
effect on the result, and comes out as zeros.

>>> block = layers.EffectiveTransformer(
...   output_layer_size=8,
...   max_batch_size=2,
...   num_attention_heads=2,
...   attention_head_size=4,
...   feed_forward_size=32,
... )
>>> states, lengths = tf.random.normal([2, 4, 8]), tf.constant([2, 4])
>>> block([states, lengths]).numpy().any(axis=-1).tolist()
[[True, True, False, False], [True, True, True, True]]

It also takes the inputs of Graphcore's layer, which are rows of tokens with one
number each.

Connectionist temporal classification
-------------------------------------

CTC trains a model on sequences whose alignment with their labels is unknown, as
in speech and handwriting. `CTCLoss` is the loss. `CTCPredictionsLayer` decodes the
most probable labels by beam search, and `CTCInferenceLayer` returns several
candidates with their scores. The data is time-major, and the blank is class 0.

>>> path = [[2], [2], [0], [1]]  # Four steps of one sequence.
>>> data, steps = tf.one_hot(path, 3, 9.0, 0.0), tf.constant([4])
>>> layers.CTCPredictionsLayer(from_logits=True)(data, steps).numpy().tolist()
[[2, 1, 0, 0]]
>>> labels, label_count = tf.constant([[2, 1]]), tf.constant([2])
>>> loss = layers.CTCLoss(from_logits=True)(labels, data, label_count, steps)
>>> float(loss[0]) < 0.01
True

`examples/digit_strips.py` is a whole program.

8-bit floating point
--------------------

An 8-bit tensor is a pair: its codes, and one byte of metadata that holds their
format and scale. `ConvertToF8` rounds a tensor to such a pair, and
`ConvertFromF8` turns it back. `Dense` multiplies a pair by 8-bit weights, which
are not trainable, and returns float16.

>>> from ipu_tensorflow_addons.ops import f8_ops
>>> metadata = f8_ops.create_metadata(f8_ops.Format.F143)
>>> pair = layers.ConvertToF8()(tf.constant([[1.1, 7.3]]), metadata)
>>> layers.ConvertFromF8()(pair).numpy().tolist()
[[1.125, 7.5]]
>>> layers.Dense(1, kernel_initializer="ones")(pair).numpy().tolist()
[[8.625]]

Hints for the IPU's compiler
----------------------------

These two layers return their inputs unchanged, and matter only on an IPU.

`RecomputationCheckpoint`
   Has a pipeline stage store these tensors, instead of recomputing them in the
   backward pass.

`AssumeEqualAcrossReplicas`
   Promises that these tensors are equal on all replicas, so that they may decide
   a branch or the length of a loop.

