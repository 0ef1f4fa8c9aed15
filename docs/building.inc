Building
--------

Bazel
~~~~~

Run `tools/bazel` from inside the checkout, wherever you would run `bazel`.
Bazelisk and Debian's `bazel` call it themselves. The workspace is tested on
Bazel 4.0.0, 7.7.1 and 9.0.0, and Bazel downloads nothing for it.

- It uses your Bazel if you have one. If not, it installs conda-forge's 9.0.0.
  `IPU_ADDONS_BAZEL_VERSION=7.7.1` asks for conda-forge's build of that version.
- It runs `configure` first, if that has not been run and the command tests,
  builds or runs anything but the wheel.
- What it installs goes in `~/.cache/ipu_tensorflow_addons`, or under
  `XDG_CACHE_HOME`. If you delete that, run `configure` again.

Bazel 4 refuses a checkout whose path has a space, and Bazel 7 can garble paths
and values that are not ASCII. In `.bazelrc.user`, Bazel 7.0 to 7.3 need
`common --noenable_bzlmod`, and Bazel 8 needs
`common --incompatible_autoload_externally=`. `bazel coverage` is not supported.

The wheel
~~~~~~~~~

::

   tools/bazel run //ipu_tensorflow_addons/tools/pip_package:build_pip_package \
     -- OUTPUT_DIR [TF_VERSION]

This needs no TensorFlow, SDK or `configure`. OUTPUT_DIR is relative to where
you type the command, and is created. With the same Python, two builds are the
same bytes.

With a TF_VERSION of 2.6.3, the wheel's version is `2.6.3+0.1.0`, and it refuses
to import beside any TensorFlow but 2.6. Without one, the wheel suits them all.

`pip install .` and `pip install git+URL` give the same package. It does not
require TensorFlow, because pip would replace an SDK's build with the stock one.
The extras are `tensorflow`, `examples` and `testing`.
