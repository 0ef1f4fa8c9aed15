"""The rules that are built into Bazel 7 and earlier."""

py_binary = native.py_binary
py_library = native.py_library
py_test = native.py_test
