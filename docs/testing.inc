Testing
-------

::

   ALL=//ipu_tensorflow_addons:all_tests
   ONE=//ipu_tensorflow_addons/keras/layers:effective_transformer_test

   tools/bazel test $ALL
   tools/bazel test $ALL --test_env=TF_POPLAR_FLAGS=--use_ipu_model
   tools/bazel test $ONE --test_filter=Mismatched
   tools/bazel test $ONE \
     --test_arg IPUEffectiveTransformerLayerTest.testMismatchedSequenceLen

Each log starts with the stack and the device, and each `test.xml` lists the
cases. With `--use_ipu_model`, the device is Poplar's IPU Model on an SDK, and
otherwise the :ref:`built-in one <ipu-model>`.

`--test_arg`
   A case, a class, a method, or one of pytest's options. It may be repeated.

`--test_filter`
   Parts of names, or glob patterns, separated by commas or spaces.

A target fails if the request matches nothing, if its file has no tests, or if
every case was skipped (which separate shards cannot tell, so each shard of a
hardware test must pass one of its cases).
`venv/bin/python -m pytest` runs the same tests without Bazel. With an SDK,
source its `enable` script first.

`--config=ipu_model` and `--config=hw` run everything afresh with full output,
on the IPU model and on 16 IPUs.

Writing a test
~~~~~~~~~~~~~~

.. code-block:: python

   load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

   ipu_py_library(name = "model")  # model.py

   ipu_py_test(name = "model_test", deps = [":model"], shard_count = 2)

   ipu_package()

A test file holds absl, TensorFlow or pytest tests. Its main block, if any, is
not run. Setting `ipus` makes it a :ref:`hardware test <sweeping>`.

`ipu_package()` ends each BUILD file and gathers its tests into `all_tests`,
which fails while a Python file has no target. List a new package in the
`subpackages` of its parent.

`ipu_tensorflow_addons.testing.device.run(function, *arrays)` runs a function on
the device that the log names.

What it costs
~~~~~~~~~~~~~

`tools/bazel run //benchmarks:toolkit` times each command in turn with its peer,
and takes the medians of 11 rounds. These are from two x86-64 cores, with
Bazel 9.0.0 and the current stack.

====================== ======= ======================= ======= =====
What                   Seconds Peer                    Seconds Ratio
====================== ======= ======================= ======= =====
`all_tests`, cached    0.42    one cached test         0.29    1.44
The wheel, warm        1.24    `pip wheel` from git    1.44    0.86
Running a trivial test 0.41    its file, run directly  0.17    2.39
====================== ======= ======================= ======= =====

The last row is the time of a run less that of a cached one. So Bazel's sandbox,
the rules and the runner together add 0.24 s to a test.
