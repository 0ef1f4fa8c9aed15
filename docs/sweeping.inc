.. _sweeping:

Hardware tests
--------------

::

   tools/bazel run //tools/sweep -- [options] [TARGETS] [-- BAZEL FLAGS]

The sweep runs the hardware tests among TARGETS, or in `all_tests`, with all
sizes at once. It prints each result as it comes, and exits non-zero if any test
failed or none ran. A test that needs more IPUs than there are is *not run*.

`--ipus N`
   How many IPUs to use. The default is `TF_IPU_COUNT`, or all that `gc-info`
   finds.

`--sizes A,B`
   Only the tests that need these numbers of IPUs.

`--reruns N`
   Runs a failure again, up to N times. One that then passes is *flaky*, which
   does not fail the sweep.

`--report DIR`
   Where the report goes. The default is `sweep-report`.

`--dry-run`
   Lists the tests and Bazel's options, and runs nothing.

The sweep sets `--jobs` and `--local_test_jobs` itself, and does not print logs
whatever `--test_output` says. `--test_output=streamed` makes Bazel run one test
at a time.

Ctrl-C stops the tests, frees their IPUs and writes the report, in which the
unfinished tests are *not run*.

Bazel alone runs hardware tests too, when a tag filter asks for them::

   ALL=//ipu_tensorflow_addons:all_tests
   tools/bazel test $ALL --test_tag_filters=hw_poplar_test
   tools/bazel test $ALL --test_tag_filters=hw_poplar_test_4_ipus \
     --test_env=TF_IPU_COUNT=16 --jobs 4

There, a test that finds too few IPUs fails, with a log that says "Not run".
Any other run lists each hardware test as `NAME.needs_ipus SKIPPED`. A hardware
result is never taken from a cache.

A simulated pod
~~~~~~~~~~~~~~~

After `bash configure --simulate-ipus 16`, hardware tests compute on the
:ref:`built-in model <ipu-model>`, and attach as they would to hardware:

- to aligned groups, with the driver's ids (0 to 15 are single IPUs, 16 to 23
  pairs, and so on), which no other process can then have;
- at configuration with `ALWAYS`, or at the first run with `ON_DEMAND`, which
  waits. The errors are the SDK's;
- until the configuration is reset, or the process ends or is killed.

Logs and reports then say "simulated". Run configure without the option to turn
it off. This behaviour follows Graphcore's published sources, and has not been
compared with a pod.

Writing one
~~~~~~~~~~~

.. code-block:: python

   ipu_py_test(name = "model_hardware_test", ipus = 2, deps = [":model"])

`ipus` is 1, 2, 4, 8 or 16, and sets the tags. The target fails if the largest
`test_uses_ipus` in its file is another number, if a case skips for want of
IPUs, or if it configures more. Choose IPUs with `auto_select_ipus`: the sweep
turns that into the ids of the group that it has reserved.

A hardware test fails if it skips every case, or every case of one shard. A
target with no `ipus` fails if a case skips for want of IPUs, since no hardware
run would select it.

Plain pytest leaves out files named `*_hardware_test.py`.

How IPUs are shared
~~~~~~~~~~~~~~~~~~~

IPUs are a Bazel resource, so Bazel starts a test when enough are free. The test
then reserves a whole group, by file locks in `/tmp` that every sweep on the
machine respects. Once it has to wait, no later test takes the group that it is
waiting for. Up to four hours of waiting do not count towards its timeout.

The sweep keeps each test's duration in `.sweep-durations.json`. When it knows
80% of them, it assigns the groups beforehand, longest test first. Shards, and
the runs of `--runs_per_test`, take any group that is free.

Before version 7.1 Bazel has no such resources, and the sweep makes one run for
each size. Processes outside a sweep, and sweeps on other machines, do not see
the locks, so give them another partition.

The report
~~~~~~~~~~

`index.html` needs no other file. It has a timeline of the IPUs, and the last
100 kB of each failure's log. `junit.xml` has a case for each target.
`report.json` has:

`version`
   It is 1.

`stack`, `device`, `simulated`
   What the tests ran on. With remote workers, `stack` is the client's.

`start`, `end`, `utilisation`, `counts`, `problem`
   Times are seconds since 1970. Utilisation is the share of IPU-seconds that
   tests held. `problem` says why the sweep was cut short, if it was.

`pods`
   The `name`, `ipu_ids` and `simulated` of each pod that ran a test.

`targets`
   Each has `label`, `ipus`, `status` (passed, flaky, failed or not run),
   `reason`, `start`, `end`, `seconds`, `ipu_ids` and `attempts`. An attempt is
   one process, with `passed`, `reason`, `log`, `start`, `end`, `waited`, `pod`,
   `simulated` and `ipu_ids`.

How fast it is
~~~~~~~~~~~~~~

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
