.. _differences:

Differences
-----------

From Graphcore's package
~~~~~~~~~~~~~~~~~~~~~~~~

Every layer
   Runs on any device. Configs are plain JSON, with the name and dtype.

`Dropout`
   Takes None entries or a tensor for `noise_shape`, passes masks on, and has a
   gradient with `ref=False`.

Normalization
   `gamma` and `beta` start as ones and zeros, not as random values. Only the
   sizes of the channels, or of `axis`, must be known. `LayerNormalization` takes
   regularizers and constraints, and an unsorted `axis` reloads.

`EffectiveTransformer`
   Every row gets its context and its gradient. The original gave zeros for the
   last row, and for all rows from the first full one. Dropout, float16 and
   lengths of shape `[N]` work. Rows are not packed into chunks, so
   `max_batch_size` and `sequences_per_iter` do not limit memory.

From stock Keras
~~~~~~~~~~~~~~~~

Programs and trained weights depend on these, so they stay.

`Dropout`
   `seed` is a pair of integers, and makes the mask the same on every call.

`GroupNormalization`
   Channel c is in group `c % groups`, unless `strided_channel_grouping=False`.
   The default is 2 groups, not 32.

`EffectiveTransformer`
   Padded keys take part in the softmax, scores are not scaled, and `training`
   is true by default. A length beyond the width of a row means the whole row.
