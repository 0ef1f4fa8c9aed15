"""Lets the package that holds Bazel's test wrapper load."""

def sh_binary(name, srcs, **_kwargs):
    native.filegroup(name = name, srcs = srcs)
