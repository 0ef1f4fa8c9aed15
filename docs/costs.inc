What the tools cost
-------------------

Bazel and the rules
~~~~~~~~~~~~~~~~~~~

`tools/bazel run //benchmarks:toolkit` times each command in turn with its peer,
and takes the medians of 11 rounds. These are from two x86-64 cores, with
Bazel 9.0.0 and the current stack. This page's figures are of version 0.1.0.

====================== ======= ======================= ======= =====
What                   Seconds Peer                    Seconds Ratio
====================== ======= ======================= ======= =====
`all_tests`, cached    0.42    one cached test         0.29    1.44
The wheel, warm        1.24    `pip wheel` from git    1.44    0.86
Running a trivial test 0.41    its file, run directly  0.17    2.39
====================== ======= ======================= ======= =====

The last row is the time of a run less that of a cached one. So Bazel's sandbox,
the rules and the runner together add 0.24 s to a test.

The sweep
~~~~~~~~~

`tools/bazel run //benchmarks:sweep` times whole commands on a simulated pod,
here with two x86-64 cores and Bazel 9.0.0. Each test holds its IPUs for a seeded,
log-normal time (sigma 1). Of the tests, 40, 25, 20, 10 and 5% need 1, 2, 4, 8 and
16 IPUs. The peer is one Bazel run for each size, with the right `--jobs`. The
bound is the larger of the longest test and the IPU-seconds for each IPU. The
second sweep has the durations from the first.

==== ===== ======= ==== ======== ========= =========== ============ ============
IPUs Tests Mean, s Seed Bound, s Five runs First sweep Second sweep Second sweep
                                 ÷ bound   ÷ bound     ÷ bound      ÷ five runs
==== ===== ======= ==== ======== ========= =========== ============ ============
16   60    6       0    87       1.66      1.31        1.11         0.67
16   60    6       1    42       2.18      1.41        1.19         0.54
16   60    6       2    83       1.41      1.17        1.10         0.78
16   60    12      1    84       1.98      1.20        1.09         0.55
64   240   6       0    75       2.59      1.52        1.29         0.50
16   600   1.5     0    217      1.28      1.31        1.31         1.03
==== ===== ======= ==== ======== ========= =========== ============ ============

For 60 tests the plan itself is within 2% of the bound, and Bazel adds 8 or 9 s:
about 3.5 s to start and stop, and 0.3 to 1 s for each test on the busiest IPU.
So a sweep that is short, or has many short tests, is further from the bound.
With 600 of them it loses to the five runs by 3%.

The IPU model
~~~~~~~~~~~~~

`tools/bazel run //benchmarks:ipu_model` times an epoch of `fit` on three dense
layers, in turn with stock Keras, and takes the medians of 5 rounds. These are
from two x86-64 cores, on the current stack.

===== ===================== =============== ================= ===============
Width `steps_per_execution` Stock, ms/batch 1 replica / stock 16 replicas / 1
===== ===================== =============== ================= ===============
64    1                     1.46            0.80              0.34
64    32                    0.56            0.73              0.75
512   1                     9.17            0.87              0.64
===== ===================== =============== ================= ===============

A batch costs less with 16 replicas because they share one update. With 48 MiB
of weights, the process peaks at 1,037 MiB for one replica and 1,162 MiB for 16.
Draining 2,000 MiB through an outfeed adds 12 MiB.
