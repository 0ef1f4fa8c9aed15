.. _sweep-reference:

Pods and sweeps
---------------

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

How IPUs are shared
~~~~~~~~~~~~~~~~~~~

IPUs are a Bazel resource, so Bazel starts a test when enough are free. The test
then reserves a whole group, by file locks in `/tmp` that every sweep on the
machine respects. Once it has to wait, no later test takes the group that it is
waiting for. Up to four hours of waiting do not count towards its timeout.

The sweep keeps each test's duration in `.sweep-durations.json`. When it knows
80% of them, it assigns the groups beforehand, longest test first. Shards, and
the runs of `--runs_per_test`, take any group that is free. The file is only a
cache: if it is damaged or cannot be written, the sweep says so and goes on.

Before version 7.1 Bazel has no such resources, and the sweep makes one run for
each size. Processes outside a sweep, and sweeps on other machines, do not see
the locks, so give them another partition.

Bazel's options
~~~~~~~~~~~~~~~

The sweep runs `bazel test` with the Bazel, startup options and flags of the
`bazel run` that started it, which it reads from `/proc`. It refuses where it
cannot repeat them: under `--batch`, with a `--bazelrc` that is a pipe, or from
a script made by `--script_path`.

The report
~~~~~~~~~~

A sweep replaces the last report as it starts, and adds results as they come. So
one that cannot start, or is killed, leaves a report that says so. `--dry-run`
leaves the report alone. Only `tools/bazel` can replace the report before Bazel
has built the sweep: if another Bazel fails that early, the old report stays.

`index.html` needs no other file. It has a timeline of the IPUs, and the last
100 kB of each failure's log. `junit.xml` has a case for each target, and one
more that fails if there is a `problem`.
`report.json` has:

`version`
   It is 1.

`stack`, `device`, `simulated`
   What the tests ran on. With remote workers, `stack` is the client's.

`start`, `end`, `utilisation`, `counts`, `problem`
   Times are seconds since 1970. Utilisation is the share of IPU-seconds that
   tests held. `problem` is empty unless the sweep could not start, did not
   finish, or failed for tests that were not run.

`pods`
   The `name`, `ipu_ids` and `simulated` of each pod that ran a test.

`targets`
   Each has `label`, `ipus`, `status` (passed, flaky, failed or not run),
   `reason`, `start`, `end`, `seconds`, `ipu_ids` and `attempts`. An attempt is
   one process, with `passed`, `reason`, `log`, `start`, `end`, `waited`, `pod`,
   `simulated` and `ipu_ids`.
