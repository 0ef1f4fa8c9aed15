More than one machine
---------------------

Bazel's own remote execution and caching do the work, on any service that speaks
the Remote Execution API::

   bash configure --remote-executor grpc://farm:50051
   tools/bazel run //tools/sweep -- --ipus 16

`--remote-executor URL`
   Runs tests on the service's workers, and uses its cache. A hardware test has
   the platform property `ipus=N`, by which the service picks a worker. Give the
   sweep the size of the largest worker with `--ipus`: a test that no worker
   fits stays in the service's queue.

`--remote-cache URL`
   Shares results through a cache. Alone, it leaves tests on this machine.

Put credentials and other `--remote_*` flags in `.bazelrc.user`, below
configure's block.

Ctrl-C ends a sweep and writes its report, but BuildGrid does not stop the tests
that it has started. They keep their IPUs until they end or time out.

What is cached
~~~~~~~~~~~~~~

Host and model results are shared. Hardware results, real or simulated, are
never stored or reused.

Python's path is part of a test's cache key. So with either option, configure
records a path outside the checkout,
`~/.cache/ipu_tensorflow_addons/environments/ID`, which links to the environment
of the first checkout that needed it. If you delete that checkout, run configure
again in the others. `ID` depends on the packages, the SDK, and the base
Python's version and path. To share results between users or machines, give them
the same of each, and the same path as `XDG_CACHE_HOME`. The key also has the
content of the client's libraries, but not that of a worker's own copy.

What a real worker needs
~~~~~~~~~~~~~~~~~~~~~~~~

Bazel sends a test's sources, but not Python, TensorFlow or the SDK.

.. list-table::
   :header-rows: 1

   * - A worker needs
     - What was run
   * - The environment, at the path that `ipu_addons_python` has in
       `.bazelrc.user`. Run the same configure command there, or share the file
       system.
     - Workers on the client's own machine.
   * - The SDK at the client's path, with `gc-info` working and the IPUs in
       reach of its actions.
     - Not run.
   * - Its own `IPUOF_*` variables, set for each action. Unset them on the
       client, which would send its own.
     - Not run.
   * - To offer `ipus=N` for each of 1, 2, 4, 8 and 16 that it can hold, and to
       take actions with no such property.
     - Workers of 4 and 16 simulated IPUs.
   * - To run one action at a time. Or else its actions must share `/tmp`, or a
       directory named by `IPU_ADDONS_POD`, where a sweep's tests reserve IPUs.
     - One at a time.
   * - A service that allows a test's timeout plus 30 minutes, which a sweep
       adds for the wait for a group of IPUs.
     - BuildGrid's default limit, two hours.
   * - A service that requeues the action of a lost worker.
     - A worker killed midway.

All of that ran on one machine, with BuildGrid 0.4.4, simulated pods, and a
worker that is a test fixture. None of it has run on an IPU, with an SDK, across
a network, or on another engine.

Trying it
~~~~~~~~~

`.ci/farm/start DIRECTORY` installs BuildGrid and PostgreSQL, starts them with
the two workers, and prints the URL to give to configure. Ctrl-C stops them all.
It listens only on loopback, but lets any user of the machine run commands as
you.

`venv/bin/python -m pytest .ci/remote_test.py` uses it to check routing, the
loss of a worker, and what a second checkout takes from the cache.
