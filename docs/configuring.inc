.. _configuring:

Configuring
-----------

`configure` builds a virtual environment at `venv`, and tells Bazel to test with
it. `bash configure --help` lists its options.

`bash configure`
   The *current* stack: locked versions of TensorFlow and Keras 3, on Python
   3.11 to 3.14.

`bash configure --stack tf2.6`
   Stock TensorFlow 2.6 and Keras 2.6 on Python 3.8, for x86-64. This is an
   SDK's stack without its IPU parts.

`bash configure TF_WHEEL KERAS_WHEEL`
   Those wheels. An SDK's wheels need the SDK, named as below.

`TF_POPLAR_BASE=SDK_DIR bash configure`
   That SDK, with its wheels for this CPU and Python. SDK_DIR is the SDK's root
   or its `poplar-*` directory. `TF_POPLAR_SANDBOX` names a source build in its
   place. With neither, an SDK that is enabled in the shell is used.

`PYTHON_BIN_PATH` chooses the Python. Without it, wheels use `python3`, and a
locked stack finds a Python that fits or installs one from conda-forge. Packages
are installed by uv, so name a mirror with `UV_DEFAULT_INDEX`.

Before installing, `configure` refuses wheels that do not match the SDK, each
other, the Python or the CPU. The SDK must be 3.1 or later, and agree with the
wheels in its major and minor version. Afterwards it imports TensorFlow, which
is where Poplar checks that the build is its own.

The environment
~~~~~~~~~~~~~~~

`venv` is a link into `.venv-builds`, where each environment is built afresh. So
a run that fails or is interrupted leaves the earlier configuration working.
The previous environment is kept, which makes switching back immediate.

If `--venv-path` names a virtual environment of your own, `configure` tries the
installation elsewhere first, and then installs into yours. It never deletes it.

What reruns the tests
~~~~~~~~~~~~~~~~~~~~~

Configuring other wheels or another SDK reruns every test. So does any change to
a library, with no need to run `configure`. Each `bazel test` takes a digest of:

- the environment's packages, however they were installed or edited;
- what `.pth` files add to Python's path, and the whole folder of a project that
  was installed with `pip install -e`;
- the absolute paths in `--test_env=PYTHONPATH=PATHS`.

It leaves out hidden files, the standard library and TensorFlow's C++ headers,
and does not see a `PYTHONPATH` that tests inherit from the shell. Past 200,000
files it says so, and no result is reused.

`.bazelrc` uses `--workspace_status_command` to have the digest taken each time.
If you give that option yourself, your command must also run
`date '+STABLE_IPU_ADDONS_BUILD %s.%N'`. Tests and sweeps refuse to start until
it does.

.bazelrc.user
~~~~~~~~~~~~~

`configure` rewrites only the block from `# BEGIN configure` to
`# END configure`, and keeps that block at the top. Your own `build` and `test`
lines stay, and override it. Save the file as UTF-8.

The block passes tests Poplar's environment, and the values that the `IPUOF_*`
variables and those in `--environment-variables` had when you ran `configure`.
Any that were unset then are read from the shell when you test. A value may hold
anything but a line break.

In a file written by Graphcore's `configure`, the generated `PATH`,
`LD_LIBRARY_PATH` and `PYTHONPATH` lines are removed, and the others stay.
