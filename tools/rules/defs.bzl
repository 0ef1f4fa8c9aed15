"""Everything that a BUILD file in this workspace loads."""

load(":package.bzl", _ipu_package = "ipu_package")
load(":python.bzl", "python_binary", "python_library", "python_test")

ipu_package = _ipu_package

IPU_COUNTS = [1, 2, 4, 8, 16]

def ipu_py_library(name, srcs = None, **kwargs):
    """Python modules, imported by their path from the workspace's root.

    Args:
      name: The target's name.
      srcs: The modules; NAME.py by default.
      **kwargs: `deps`, `data` and Bazel's common attributes.
    """
    python_library(
        name = name,
        srcs = [name + ".py"] if srcs == None else srcs,
        **kwargs
    )

def ipu_py_binary(name, srcs = None, **kwargs):
    """A program for `bazel run`, which starts in the user's directory.

    Args:
      name: The target's name.
      srcs: The modules, main one first; NAME.py by default.
      **kwargs: `deps`, `data`, Bazel's common attributes, and `toolbox = True`
        for a program that must run without `configure`.
    """
    python_binary(name = name, srcs = srcs or [name + ".py"], **kwargs)

def ipu_py_test(name, ipus = 0, srcs = None, tags = [], **kwargs):
    """A file of absl or pytest tests.

    Args:
      name: The target's name.
      ipus: How many real IPUs the tests need, if any.
      srcs: The modules, test file first; NAME.py by default.
      tags: Tags besides those that `ipus` implies.
      **kwargs: `deps`, `data` and Bazel's common attributes for tests.
    """
    if ipus:
        if ipus not in IPU_COUNTS:
            fail("{}: `ipus` must be 0 or one of {}, but it is {}.".format(
                name,
                IPU_COUNTS,
                repr(ipus),
            ))
        tags = tags + ["hw_poplar_test", "hw_poplar_test_{}_ipus".format(ipus)]
    python_test(
        name = name,
        ipus = ipus,
        srcs = srcs or [name + ".py"],
        tags = tags,
        **kwargs
    )
