.. _performance:

Performance
-----------

These are CPU figures, and say nothing about an IPU. Over eight workloads,
forward and backward, our layers and optimizers are 2.0 times as fast as the
better of stock Keras and Keras under XLA, and 0.98 times as fast as PyTorch.

They come from two shared cores of an AMD EPYC (Zen 3), with TensorFlow 2.22,
Keras 3.16 and PyTorch 2.13, in float32. Measure your own machine: these ratios
vary by a tenth between runs, and by more between CPUs. On a Zen 4, the lead over
Keras is nearer 1.5. ::

   tools/bazel run //benchmarks
   tools/bazel run //benchmarks -- --groups main --only lstm --pytorch none

The first takes half an hour, and installs PyTorch into an environment of its
own. Both write a table, a plot and JSON into `speed-report`.

.. image:: speed.png
   :alt: The ratios of the tables below, with their quartiles.

Results
~~~~~~~

Keras, PyTorch
   The peer's time over ours, with its quartiles. Below 1, we lose. An X marks
   where Keras is better under XLA.

First
   The first call, with tracing and compiling: ours, then Keras's.

Memory
   Our process's peak over Keras's, then ours in MiB. About 600 MiB of each is
   TensorFlow itself.

Of the limit
   The time that the unavoidable products would take at this machine's
   145 GFLOP/s, or the unavoidable traffic at its 37 GB/s, as a share of ours.

======================  =====  ==================  ================  ==========  ==============  ==============
Forward and backward    ms     Keras               PyTorch           First, s    Memory (MiB)    Of the limit
======================  =====  ==================  ================  ==========  ==============  ==============
LSTM, small             18.2   1.22 (1.12-1.24)    0.55 (0.54-0.59)  1.9 / 0.8   1.17 (771)      19% FLOP/s
LSTM, large             153.2  2.14 (1.99-2.19)    0.75 (0.71-0.78)  1.9 / 1.1   1.16 (892)      45% FLOP/s
GRU                     40.8   1.63 (1.55-1.66)    1.45 (1.41-1.80)  1.9 / 1.1   1.22 (830)      32% FLOP/s
Layer norm              11.5   3.26 (2.92-3.68) X  0.92 (0.65-0.93)  0.9 / 0.9   0.98 (830)      15% memory
Group norm              12.5   3.49 (3.34-4.18) X  1.54 (1.36-1.63)  0.8 / 1.0   1.08 (883)      14% memory
CTC loss                15.9   2.51 (2.46-2.54)    1.58 (1.56-1.64)  1.6 / 0.8   1.18 (760)      1% memory
Adam step               24.7   1.24 (1.16-1.26) X  0.65 (0.63-0.68)  1.6 / 2.7   0.90 (1011)     58% memory
LAMB step               49.4   1.84 (1.73-2.08) X                    4.0 / 5.1   0.94 (1170)     29% memory
Geometric mean                 2.02                0.98
======================  =====  ==================  ================  ==========  ==============  ==============

=====================  ====  ==================  ================  ==========  ==============  ==============
A tenth of the size    ms    Keras               PyTorch           First, s    Memory (MiB)    Of the limit
=====================  ====  ==================  ================  ==========  ==============  ==============
LSTM, small            3.5   0.92 (0.85-0.93)    0.52 (0.49-0.54)  1.7 / 1.0   1.14 (734)      10% FLOP/s
LSTM, large            16.2  1.39 (1.30-1.49) X  0.74 (0.72-0.78)  1.6 / 1.8   0.96 (759)      43% FLOP/s
GRU                    5.9   1.32 (1.27-1.40) X  1.22 (1.06-1.29)  1.5 / 1.6   0.97 (740)      22% FLOP/s
Layer norm             1.8   2.44 (2.35-2.66)    0.22 (0.21-0.25)  0.8 / 0.4   1.10 (716)      9% memory
Group norm             3.0   2.59 (2.39-2.71) X  1.21 (1.12-1.22)  0.9 / 0.9   1.03 (723)      7% memory
CTC loss               4.3   1.56 (1.40-1.63)    0.85 (0.78-0.87)  1.9 / 0.8   1.18 (743)      0% memory
Adam step              8.4   1.06 (1.04-1.07) X  0.29 (0.28-0.33)  2.0 / 3.8   0.86 (678)      17% memory
LAMB step              10.2  1.03 (1.01-1.05) X                    5.3 / 6.8   0.95 (831)      14% memory
Geometric mean               1.43                0.61
=====================  ====  ==================  ================  ==========  ==============  ==============

====================  ======  ==================  ================  ==========  ==============  ==============
Ten times the size    ms      Keras               PyTorch           First, s    Memory (MiB)    Of the limit
====================  ======  ==================  ================  ==========  ==============  ==============
LSTM, small           150.8   1.57 (1.41-1.65)    0.97 (0.88-1.03)  2.6 / 1.3   1.39 (1075)     23% FLOP/s
LSTM, large           1760.9  2.19 (1.95-2.24)    0.83 (0.79-0.92)  4.2 / 4.8   1.30 (1706)     39% FLOP/s
GRU                   492.3   1.61 (1.52-1.71)    1.49 (1.45-1.55)  2.2 / 2.2   1.20 (1175)     26% FLOP/s
Layer norm            477.0   1.26 (1.10-1.40) X  0.40 (0.39-0.40)  1.3 / 1.3   0.81 (1440)     4% memory
Group norm            329.3   2.95 (2.76-3.00) X  1.05 (1.03-1.08)  1.4 / 1.6   0.96 (1611)     5% memory
CTC loss              127.6   3.03 (2.77-3.37)    2.01 (1.89-2.31)  2.2 / 1.3   1.36 (1008)     1% memory
Adam step             245.8   1.00 (0.94-1.15) X  0.63 (0.59-0.68)  2.0 / 2.8   0.98 (4221)     58% memory
LAMB step             611.0   1.20 (1.16-1.40) X                    3.9 / 6.2   0.90 (4564)     23% memory
Geometric mean                1.71                0.94
====================  ======  ==================  ================  ==========  ==============  ==============

==============  ====  ==================  ================  ==========  ==============  ==============
Inference       ms    Keras               PyTorch           First, s    Memory (MiB)    Of the limit
==============  ====  ==================  ================  ==========  ==============  ==============
LSTM, small     6.2   0.97 (0.93-0.98) X  0.61 (0.59-0.65)  1.0 / 1.0   1.02 (723)      19% FLOP/s
LSTM, large     54.7  1.13 (1.09-1.18) X  0.70 (0.66-0.74)  0.8 / 1.0   1.10 (801)      42% FLOP/s
GRU             16.3  1.01 (0.91-1.12)    1.20 (1.14-1.50)  0.9 / 0.6   1.13 (740)      26% FLOP/s
Layer norm      5.5   0.67 (0.60-0.75) X  0.37 (0.34-0.38)  0.6 / 0.6   1.09 (773)      12% memory
Group norm      6.1   6.18 (4.70-6.85) X  0.35 (0.33-0.39)  0.7 / 0.7   1.09 (806)      11% memory
CTC loss        11.9  3.08 (2.92-3.63)    0.78 (0.74-0.87)  1.0 / 0.6   1.13 (720)      0% memory
Geometric mean        1.55                0.61
==============  ====  ==================  ================  ==========  ==============  ==============

===============  =====  ==================  ================  ==========  ==============  ==============
Encoder block    ms     Keras               PyTorch           First, s    Memory (MiB)    Of the limit
===============  =====  ==================  ================  ==========  ==============  ==============
43% fill         108.8  2.78 (2.66-2.93) X  2.13 (2.10-2.33)  2.1 / 2.1   0.93 (836)      55% FLOP/s
Full             241.8  1.32 (1.26-1.41)    1.00 (0.95-1.03)  2.7 / 1.1   1.14 (959)      60% FLOP/s
Geometric mean          1.91                1.46
===============  =====  ==================  ================  ==========  ==============  ==============

=================  ======  ==================  =========  ==========  ==============  ==============
An epoch of fit    ms      Keras               PyTorch    First, s    Memory (MiB)    Of the limit
=================  ======  ==================  =========  ==========  ==============  ==============
Tagger             1961.5  1.18 (1.13-1.30)               13.5 / 5.4  1.20 (861)
Convnet            1270.4  0.83 (0.80-0.98) X             2.5 / 4.2   0.93 (781)
Geometric mean             0.99
=================  ======  ==================  =========  ==========  ==============  ==============

What bounds the rows
~~~~~~~~~~~~~~~~~~~~

LSTM, GRU
   XLA runs each operation of a step as a kernel of its own, and copies slices
   in and out. In the small LSTM, the products are under a third of the loops'
   time. PyTorch's LSTM is one fused kernel. The values kept for the gradient
   also cost up to 1.4 times Keras's memory at ten times the size.

Normalization
   XLA on a CPU makes a pass over the data for each sum and each result. A layer
   norm takes nine, of 1 to 3 ms each. One of them measures the variance from
   the mean, which keeps it accurate for inputs far from zero.

   At ten times the size, malloc maps each array afresh, and page faults take
   about two thirds of the time. The peers pay for them too. With
   `MALLOC_ARENA_MAX=1 MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=8000000000`,
   CPU time grows about 10 times for layer norm and 15 for group norm.

CTC
   It is bound by 400 small steps in sequence and their logarithms, not by
   memory.

Optimizers
   Each moment takes a pass of its own, where PyTorch's Adam takes one for all.
   LAMB adds passes for its direction and two norms.

Method
~~~~~~

Each contender has a process of its own. Once their results agree, they take
turns in a shuffled order for nine rounds, and a ratio is of times from one
round. Ours runs in a plain `tf.function`, or in `fit`, with no flag. Keras's CTC
is `tf.nn.ctc_loss`, and PyTorch has no LAMB.

============= ========================================================= =======
Workload      Size                                                      Scaled
============= ========================================================= =======
LSTM, small   batch 32, 80 steps, 64 features and units                 steps
LSTM, large   batch 32, 100 steps, 256 features and units               steps
GRU           batch 32, 100 steps, 128 features and units               steps
Layer norm    32 x 128 x 768                                            batch
Group norm    16 x 56 x 56 x 64, in 32 groups                           batch
CTC loss      batch 32, 200 steps, 32 classes, 40 labels                batch
Adam, LAMB    19 million weights in 60 variables                        rows
Encoder block batch 32, 128 tokens, 256 features, 4 heads, 1024 hidden
Tagger        embedding, LSTM and layer norm; 20 batches, of 20 lengths
Convnet       three convolutions with group norms; 8 batches
============= ========================================================= =======

.. _compiling:

When kernels are compiled
~~~~~~~~~~~~~~~~~~~~~~~~~

From TensorFlow 2.16 on, inside a `tf.function`, XLA compiles the recurrent
layers, the normalizations, the CTC loss and the optimizers' updates, if their
arrays are large enough to repay it. Set `IPU_ADDONS_XLA` to `never` or `always`
to decide yourself. Ordinary Adam uses TensorFlow's own kernel instead.

Sizes that vary
   They are padded up to a bucket, and each bucket compiles once, in about a
   second. There are four buckets to each doubling, but two for a recurrent
   layer's steps, and one for CTC's steps and labels. A function that is traced
   again for each size starts to use buckets with its fourth.

Exported models
   `model.export`, `tf.saved_model.save` and TFLite trace a model without XLA. A
   concrete function that you traced beforehand keeps its compiled calls.

Padded sequences
   `EffectiveTransformer` skips the padding of hidden states, except on an IPU
   or under `jit_compile=True`, where shapes must be fixed. The results are the
   same.
