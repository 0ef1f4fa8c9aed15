"""Everything that a BUILD file in this workspace loads."""

load(":complaint.bzl", "complaint_test")
load(":files.bzl", "pytest_files")
load(":package.bzl", _ipu_package = "ipu_package")
load(":python.bzl", "python_binary", "python_library", "python_test")

ipu_package = _ipu_package

IPU_COUNTS = [1, 2, 4, 8, 16]

# The `target_compatible_with` of what needs the built-in IPU model. With an SDK,
# Bazel lists each test that has this, or depends on what has, as SKIPPED.
NEEDS_BUILT_IN_MODEL = select({
    "//tools/rules:sdk": ["//tools/rules:stock_tensorflow"],
    "//conditions:default": [],
})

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

def _list_as_not_run(name, tags, size):
    # A tag filter drops tests silently. Bazel reports this one as SKIPPED.
    complaint_test(
        name = name + ".needs_ipus",
        size = size,
        problems = [name + " needs IPUs."],
        tags = tags + ["needs_ipus"],
        target_compatible_with = ["//tools/rules:never"],
    )

    # Bazel refuses that test by name, so tools/bazel asks for it through this.
    native.test_suite(name = name + ".not_run", tests = [name + ".needs_ipus"])

def ipu_py_test(name, ipus = 0, srcs = None, tags = [], **kwargs):
    """A file of absl or pytest tests.

    Args:
      name: The target's name.
      ipus: How many IPUs the tests need, which makes them hardware tests.
      srcs: The modules, test file first; NAME.py by default.
      tags: Tags besides those that `ipus` implies.
      **kwargs: `deps`, `data`, Bazel's common attributes for tests, and
        `runner`, a library to run in place of testing/runner.py.
    """
    for tag in tags:
        if tag.startswith("hw_poplar_test"):
            fail("{}: remove the tag {}, and set `ipus`, which adds it.".format(name, tag))
    if ipus:
        if ipus not in IPU_COUNTS:
            fail("{}: `ipus` must be 0 or one of {}, but it is {}.".format(
                name,
                IPU_COUNTS,
                repr(ipus),
            ))
        _list_as_not_run(name, tags, kwargs.get("size"))

        # Bazel cannot see the hardware change, so no result may be reused.
        tags = tags + ["external", "no-cache"]
        tags += ["hw_poplar_test", "hw_poplar_test_{}_ipus".format(ipus)]
        kwargs["exec_properties"] = dict(kwargs.get("exec_properties", {}), ipus = str(ipus))
    python_test(
        name = name,
        ipus = ipus,
        pytest_files = pytest_files(),
        srcs = srcs or [name + ".py"],
        tags = tags,
        **kwargs
    )
