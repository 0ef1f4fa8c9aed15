"""Lets a built-in `py_test` find Python, as the real module does on Bazel 7."""

def python_on_path(name):
    if hasattr(native, "py_runtime"):
        native.toolchain(
            name = name,
            toolchain = "@bazel_tools//tools/python:_autodetecting_py_runtime_pair",
            toolchain_type = "@bazel_tools//tools/python:toolchain_type",
        )
