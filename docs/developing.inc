Developing
----------

The repository holds a toolkit (`configure` and `tools/`), which never imports
TensorFlow, and the package that it builds. In the package, imports go one way,
which `imports_test.py` and Bazel's visibility enforce:

`keras`, `v1`
   The public classes. They own arguments, weights and configs, and call `ops`.

`ops`
   One function for each operation. It checks arguments, then uses
   `backends/poplar` if it is being traced for an IPU and Poplar has that form,
   and otherwise `backends/portable`. There, a kernel that XLA compiles has two
   forms: `forward` and `backward` for speed, and `plain` for everything else.

`compat`
   Every difference between Keras 2 and Keras 3.

`ipu_model`
   The built-in IPU model, on the portable kernels. The `keras2_*.py` modules
   hold all that it adds to Keras 3 for old programs.

`sdk`, `testing`
   Facts about an SDK; the test runner, the checks of gradients and saving, and
   NumPy references to test against.

`cli`, `doctor`, `goldens`
   The `ipu-addons` command, and what two of its subcommands do.

A test sits beside its module as `NAME_test.py`, and stays out of the wheel.

`conformance/table.py` has a row for each public class, and a class without one
fails a test. Each row is checked for values against float64 NumPy, agreement
between eager, graph and XLA execution, half precision and its config, and goes
through `check_gradients` and `check_serialization`. It is also run through the
Poplar back end, over the model, and compared with the portable one.

`bash .ci/lint [--fix]`
   Runs ruff, mypy and buildifier. `pre-commit install` runs it on each commit.

`bash .ci/run`
   Runs the linters, the README's commands, `all_tests` and the hardware tests
   (on a simulated pod) on both stacks, and the users' commands on each
   supported Bazel. `all_tests` runs on the host on the current stack, and on the
   model on TensorFlow 2.6. It also tries the doctor on broken environments, and
   a few tests in clean installs of TensorFlow 2.15 and 2.16.

`tools/update_locks`
   Moves the lock files to the newest versions.
