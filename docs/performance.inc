.. _performance:

Performance
-----------

These are CPU figures, and say nothing about an IPU. Over eight workloads,
forward and backward, our layers and optimizers are 1.57 times as fast as the
better of stock Keras and Keras under XLA, and 1.08 times as fast as PyTorch.

They come from two shared cores of an AMD EPYC (Zen 4), with TensorFlow 2.22,
Keras 3.16 and PyTorch 2.13, in float32. Measure your own machine: these ratios
vary by a tenth between runs, and by more between CPUs. ::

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
   113 GFLOP/s, or the unavoidable traffic at its 41 GB/s, as a share of ours.

======================  =====  ==================  ================  ==========  ==============  ==============
Forward and backward    ms     Keras               PyTorch           First, s    Memory (MiB)    Of the limit
======================  =====  ==================  ================  ==========  ==============  ==============
LSTM, small             16.2   1.41 (1.14-1.68)    0.56 (0.48-0.69)  1.7 / 0.7   1.18 (777)      28% FLOP/s
LSTM, large             136.0  1.27 (1.25-1.29) X  1.12 (1.03-1.19)  2.0 / 2.2   0.82 (840)      65% FLOP/s
GRU                     40.4   1.52 (1.41-1.60)    1.77 (1.69-1.79)  1.6 / 0.9   1.17 (801)      41% FLOP/s
Layer norm              8.7    1.31 (1.27-1.37) X  0.55 (0.51-0.62)  0.9 / 0.8   0.96 (772)      18% memory
Group norm              11.1   3.28 (3.09-3.99) X  1.98 (1.86-2.19)  0.9 / 0.8   1.03 (787)      14% memory
CTC loss                12.7   3.23 (3.15-3.60)    2.20 (1.94-2.25)  1.7 / 0.6   1.18 (743)      1% memory
Adam step               16.8   1.11 (1.07-1.19) X  0.62 (0.58-0.64)  1.8 / 2.7   0.89 (1011)     76% memory
LAMB step               27.8   0.90 (0.85-1.09) X                    4.0 / 4.5   0.93 (1168)     46% memory
Geometric mean                 1.57                1.08
======================  =====  ==================  ================  ==========  ==============  ==============

=====================  ====  ==================  ================  ==========  ==============  ==============
A tenth of the size    ms    Keras               PyTorch           First, s    Memory (MiB)    Of the limit
=====================  ====  ==================  ================  ==========  ==============  ==============
LSTM, small            3.1   0.97 (0.89-0.98) X  0.59 (0.55-0.62)  1.7 / 1.6   0.98 (740)      15% FLOP/s
LSTM, large            25.1  1.20 (0.89-1.43) X  0.54 (0.50-0.59)  1.5 / 1.7   0.97 (770)      35% FLOP/s
GRU                    6.2   1.18 (1.03-1.40)    1.15 (1.05-1.17)  1.5 / 0.9   1.16 (754)      27% FLOP/s
Layer norm             1.7   1.00 (0.84-1.20) X  1.22 (1.00-2.63)  0.8 / 0.7   1.02 (714)      8% memory
Group norm             2.3   2.76 (2.67-2.91) X  2.32 (1.86-2.47)  0.9 / 0.6   1.02 (713)      9% memory
CTC loss               3.1   2.01 (1.73-2.21)    0.95 (0.79-1.03)  1.7 / 0.7   1.16 (730)      0% memory
Adam step              7.3   0.87 (0.85-1.03) X  0.22 (0.17-0.22)  1.7 / 2.8   0.86 (678)      18% memory
LAMB step              7.7   0.97 (0.93-0.99) X                    3.9 / 3.7   0.93 (804)      17% memory
Geometric mean               1.26                0.80
=====================  ====  ==================  ================  ==========  ==============  ==============

====================  ======  ==================  ================  ==========  ==============  ==============
Ten times the size    ms      Keras               PyTorch           First, s    Memory (MiB)    Of the limit
====================  ======  ==================  ================  ==========  ==============  ==============
LSTM, small           136.9   1.48 (1.41-1.65)    0.95 (0.85-1.03)  1.9 / 1.2   1.19 (907)      32% FLOP/s
LSTM, large           1456.7  1.61 (1.59-1.78)    0.94 (0.92-0.98)  4.1 / 4.3   1.20 (1509)     61% FLOP/s
GRU                   346.4   1.46 (1.43-1.52)    2.30 (2.20-2.46)  2.0 / 2.0   1.14 (1097)     48% FLOP/s
Layer norm            71.6    1.52 (1.45-1.54) X  4.69 (3.95-6.17)  1.3 / 1.9   0.80 (1451)     21% memory
Group norm            101.4   4.50 (4.15-4.86) X  3.59 (3.49-4.90)  1.2 / 2.2   0.89 (1527)     15% memory
CTC loss              91.0    4.32 (3.76-4.61)    2.68 (2.32-2.98)  1.5 / 1.0   1.25 (854)      2% memory
Adam step             149.2   1.09 (0.98-1.14) X  0.69 (0.61-0.72)  1.9 / 2.6   0.97 (4334)     86% memory
LAMB step             243.1   0.93 (0.67-1.00) X                    4.1 / 5.5   0.87 (4573)     53% memory
Geometric mean                1.79                1.81
====================  ======  ==================  ================  ==========  ==============  ==============

==============  ====  ==================  ================  ==========  ==============  ==============
Inference       ms    Keras               PyTorch           First, s    Memory (MiB)    Of the limit
==============  ====  ==================  ================  ==========  ==============  ==============
LSTM, small     6.8   0.82 (0.82-0.99) X  0.50 (0.46-0.56)  1.0 / 0.9   1.01 (717)      22% FLOP/s
LSTM, large     53.6  1.05 (0.99-1.11)    0.52 (0.46-0.64)  0.8 / 0.6   1.12 (755)      55% FLOP/s
GRU             14.3  1.07 (1.04-1.09)    1.21 (1.19-1.47)  0.9 / 0.6   1.13 (732)      39% FLOP/s
Layer norm      3.1   0.77 (0.70-0.81) X  0.36 (0.31-0.45)  0.6 / 0.4   1.05 (752)      20% memory
Group norm      4.5   5.68 (5.45-6.79) X  0.26 (0.25-0.27)  0.7 / 0.6   1.04 (773)      14% memory
CTC loss        5.7   6.71 (5.69-7.64) X  1.70 (1.49-1.73)  1.1 / 1.6   0.96 (721)      0% memory
Geometric mean        1.73                0.61
==============  ====  ==================  ================  ==========  ==============  ==============

===============  =====  ==================  ================  ==========  ==============  ==============
Encoder block    ms     Keras               PyTorch           First, s    Memory (MiB)    Of the limit
===============  =====  ==================  ================  ==========  ==============  ==============
43% fill         107.8  2.13 (2.08-2.20) X  3.27 (2.72-3.55)  2.9 / 1.9   0.94 (842)      71% FLOP/s
Full             243.0  0.96 (0.84-1.00) X  1.41 (1.38-1.46)  2.5 / 1.6   0.97 (871)      76% FLOP/s
Geometric mean          1.43                2.14
===============  =====  ==================  ================  ==========  ==============  ==============

=================  ======  ================  =========  ==========  ==============  ==============
An epoch of fit    ms      Keras             PyTorch    First, s    Memory (MiB)    Of the limit
=================  ======  ================  =========  ==========  ==============  ==============
Tagger             1163.2  1.00 (0.95-1.21)             13.0 / 4.1  1.24 (910)
Convnet            447.1   1.53 (1.40-1.66)             2.0 / 2.2   1.09 (771)
Geometric mean             1.24
=================  ======  ================  =========  ==========  ==============  ==============

================  ======  ================  =========  ==========  ==============  ==============
Varying shapes    ms      Keras             PyTorch    First, s    Memory (MiB)    Of the limit
================  ======  ================  =========  ==========  ==============  ==============
200, one trace    4487.5  1.10 (1.10-1.18)             4.8 / 3.9   1.02 (764)
20, a trace each  8871.4  0.91 (0.82-1.08)             8.4 / 8.0   1.21 (1012)
Geometric mean            1.00
================  ======  ================  =========  ==========  ==============  ==============

The last table's times include tracing and compiling, and are of three rounds. The
other tables and the picture are of version 0.1.0, which also compiled the
tagger's sizes.

What bounds the rows
~~~~~~~~~~~~~~~~~~~~

LSTM, GRU
   XLA runs each operation of a step as a kernel of its own, and copies slices
   in and out. In the small LSTM, the products are under a third of the loops'
   time. PyTorch's LSTM is one fused kernel.

Normalization
   XLA on a CPU makes a pass over the data for each sum and each result. A layer
   norm takes nine, of up to 1 ms each. One of them measures the variance from
   the mean, which keeps it accurate for inputs far from zero.

CTC
   It is bound by 400 small steps in sequence and their logarithms, not by
   memory.

Optimizers
   Each moment takes a pass of its own, where PyTorch's Adam takes one for all.
   LAMB adds passes for its direction and two norms. Under XLA, Keras makes the
   same passes in one call. We make several, so that they compile sooner and
   need less scratch memory. Each step also spends 3 ms in `tf.function` itself.

The allocator
   TensorFlow turns oneDNN on for this CPU, and then reuses large arrays. On
   older ones, such as a Zen 3, malloc maps each afresh, and page faults make
   time grow faster than the work for arrays over 32 MiB. That costs Keras more
   than us: with `TF_ENABLE_ONEDNN_OPTS=0`, the first table's means are 2.14 for
   Keras, with no row below 1.1, and 0.87 for PyTorch.

   Without oneDNN, the largest LSTMs take up to 1.4 times Keras's memory, and
   `MALLOC_ARENA_MAX=1 MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=8000000000`
   avoids most of the page faults.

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
Varying       an LSTM of 32 units and a layer norm; up to 64 x 199
============= ========================================================= =======

.. _compiling:

When kernels are compiled
~~~~~~~~~~~~~~~~~~~~~~~~~

From TensorFlow 2.16 on, inside a `tf.function`, XLA compiles the recurrent
layers, the normalizations, the CTC loss and the optimizers' updates, if their
arrays are large enough to repay it. Set `IPU_ADDONS_XLA` to `never` or `always`
to decide yourself. Ordinary Adam uses TensorFlow's own kernel instead.

Sizes that vary
   XLA compiles for each shape, in about a second. So a kernel is compiled only
   if the graph knows all its sizes, and only for the sizes of a function's first
   trace. `always` compiles those of later traces too. To have `fit` know the
   batch size, batch a dataset with `drop_remainder=True`.

Exported models
   `model.export`, `tf.saved_model.save`, TFLite and ONNX trace a model without
   XLA. A concrete function that you traced beforehand keeps its compiled calls.

Padded sequences
   `EffectiveTransformer` skips the padding of hidden states, except where
   shapes must be fixed: on an IPU, under `jit_compile=True` or
   `tf.vectorized_map`, and in a model that Keras 2 exports. The results are the
   same.
