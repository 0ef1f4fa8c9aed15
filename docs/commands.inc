Commands
--------

======================= ==========================================
Command                 Guide
======================= ==========================================
`build_pip_package`     :ref:`building`
`configure`             :ref:`testing`
`//tools/sweep`         :ref:`sweeping`
`ipu-addons run`        :ref:`running`
`ipu-addons doctor`     :ref:`verifying`
`ipu-addons goldens`    :ref:`verifying`
`//tools/evaluate`      :ref:`verifying`
`ipu-addons plan`       :ref:`planning`
======================= ==========================================

Each takes `--help`, which under Bazel follows `--`. They end alike:

====== ================================================================
Status Meaning
====== ================================================================
0      Success.
1      A test or check failed, or the input was bad. Bad input gets
       `NAME: error: ...` on stderr, with no traceback.
2      Bad usage, such as an unknown option, with the same kind of line.
130    Ctrl-C.
====== ================================================================

Once `ipu-addons run` has started a program, the status is the program's.

`--ipus N` is a number of IPUs, and `--report DIR` is where a report's files go.
`--json` asks `ipu-addons` for JSON.
