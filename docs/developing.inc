Developing
----------

:ref:`architecture` says where code goes, and :ref:`extending` follows one change
through.

`bash .ci/lint [--fix]`
   Runs ruff, mypy and buildifier. `pre-commit install` runs it on each commit.

`bash .ci/run`
   Runs the linters, the commands of the README and the guides, `all_tests` and
   the hardware tests (on a simulated pod) on both stacks, and the users' commands
   on each supported Bazel. `all_tests` runs on the host on the current stack, and
   on the model on TensorFlow 2.6. It also tries the doctor on broken
   environments, and a few tests in clean installs of TensorFlow 2.15 and 2.16.

`tools/update_locks`
   Moves the lock files to the newest versions.

In a guide, put each command in a `code-block:: sh`, with no placeholders. CI
types it as written, and fails on a command anywhere else on the page. It does
not type the synopses and benchmark commands of this reference.
