"""Everything that a BUILD file loads, in this workspace or in another."""

load(":complaint.bzl", "complaint_test")
load(":files.bzl", "pytest_files", "test_files")
load(":package.bzl", "EXHAUSTIVE_TAG", "TEST_FILES_TAG", _ipu_package = "ipu_package")
load(":package_parts.bzl", "package_for_programs", "package_for_tests")
load(":python.bzl", "python_binary", "python_library", "python_test")

ipu_package = _ipu_package

IPU_COUNTS = [1, 2, 4, 8, 16]

_SH_TEST_ATTRIBUTES = ["args", "env", "env_inherit", "exec_properties", "flaky", "local", "shard_count", "size", "timeout", "visibility"]

# The `target_compatible_with` of what needs the built-in IPU model. With an SDK,
# Bazel lists each test that has this, or depends on what has, as SKIPPED.
NEEDS_BUILT_IN_MODEL = select({
    str(Label("//tools/rules:sdk")): [Label("//tools/rules:stock_tensorflow")],
    "//conditions:default": [],
})

def ipu_py_library(name, srcs = None, **kwargs):
    """Python modules, imported by their path from the workspace's root.

    Args:
      name: The target's name.
      srcs: The modules; NAME.py by default.
      **kwargs: `deps`, `data`, `imports` and Bazel's common attributes.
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
      **kwargs: `deps`, `data`, `imports`, Bazel's common attributes, and
        `toolbox = True` for a program that must run without `configure`.
    """
    python_binary(
        name = name,
        srcs = srcs or [name + ".py"],
        package = package_for_programs(),
        **kwargs
    )

def ipu_py_test_files(name, srcs, deps = [], data = [], visibility = ["//:__subpackages__"]):
    """Test files for an `ipu_py_test` of another package to `include`.

    A folder with a few quick tests can thus share an import of TensorFlow with
    others. //:left_out_test fails until some test includes them.

    Args:
      name: The name to list in the test's `include`.
      srcs: The test files.
      deps: The libraries that they import.
      data: The other files that they need.
      visibility: The packages whose tests may include them.
    """
    tags = [TEST_FILES_TAG]
    native.filegroup(name = name, srcs = srcs, tags = tags, visibility = visibility)
    python_library(
        name = name + ".deps",
        deps = deps,
        data = data + pytest_files(),
        tags = tags,
        visibility = visibility,
    )

def _list_as_not_run(name, tags, size):
    # A tag filter drops tests silently. Bazel reports this one as SKIPPED.
    complaint_test(
        name = name + ".needs_ipus",
        size = size,
        problems = [name + " needs IPUs."],
        tags = tags + ["needs_ipus"],
        target_compatible_with = [Label("//tools/rules:never")],
    )

    # Bazel refuses that test by name, so tools/bazel asks for it through this.
    native.test_suite(name = name + ".not_run", tests = [name + ".needs_ipus"])

def _in_sh_test(name, tags, **kwargs):
    """Defines an `sh_test` that starts a `python_test`'s program."""
    outer = {key: kwargs.pop(key) for key in _SH_TEST_ATTRIBUTES if key in kwargs}
    python_test(name = name + ".program", tags = ["manual"], **kwargs)
    getattr(native, "sh_test")(
        name = name,
        srcs = [name + ".program"],
        data = kwargs.get("data", []) + [name + ".program"],
        tags = tags,
        **outer
    )

def _test(name, ipus, tags, **kwargs):
    if ipus:
        _list_as_not_run(name, tags, kwargs.get("size"))

        # Bazel cannot see the hardware change, so no result may be reused.
        tags = tags + ["external", "no-cache"]
        tags += ["hw_poplar_test", "hw_poplar_test_{}_ipus".format(ipus)]
        tags.append("reserves_ipus")  # So a sweep need not do that for it.
        kwargs["exec_properties"] = dict(kwargs.get("exec_properties", {}), ipus = str(ipus))

    # Before Bazel 6, only a built-in rule can inherit variables.
    if kwargs.get("env_inherit") and not hasattr(native, "package_relative_label"):
        _in_sh_test(name, ipus = ipus, tags = tags, **kwargs)
    else:
        python_test(name = name, ipus = ipus, tags = tags, **kwargs)

def _check_test(name, ipus, exhaustive, tags):
    for tag in tags:
        if tag.startswith("hw_poplar_test"):
            fail("{}: remove the tag {}, and set `ipus`, which adds it.".format(name, tag))
    if ipus and ipus not in IPU_COUNTS:
        fail("{}: `ipus` must be 0 or one of {}, but it is {}.".format(name, IPU_COUNTS, repr(ipus)))
    if exhaustive not in (None, "some", "all"):
        fail("{}: `exhaustive` must be \"some\" or \"all\", but it is {}.".format(name, repr(exhaustive)))

def ipu_py_test(
        name,
        ipus = 0,
        srcs = None,
        main = None,
        include = [],
        deps = [],
        tags = [],
        args = [],
        exhaustive = None,
        tensorflow = True,
        **kwargs):
    """Files of absl or pytest tests, which run in one process.

    Args:
      name: The target's name.
      ipus: How many IPUs the tests need, which makes them hardware tests.
      srcs: The modules; NAME.py by default. The test files among them are the
        first, NAME.py, and any that is named `*_test.py` or `test_*.py`.
      main: The one test file, if the other `srcs` are only to be imported.
      include: Further test files, as targets of `ipu_py_test_files`.
      deps: The libraries that `srcs` import.
      tags: Tags besides those that `ipus` and `exhaustive` imply.
      args: Names of cases, and pytest's options.
      exhaustive: How many of the cases have the mark `exhaustive`, if any do.
        With "some", a second target, NAME.exhaustive, runs those. With "all",
        NAME does. That target is in `exhaustive_tests`, and not in `all_tests`.
      tensorflow: False for tests that never import TensorFlow. The built-in IPU
        model is then not among their files, so no change to it reruns them.
      **kwargs: `data`, `env`, `env_inherit` and `imports`, as for `py_test`,
        Bazel's common attributes for tests, and `runner`, a library of one module
        to run in place of testing/runner.py.
    """
    _check_test(name, ipus, exhaustive, tags)
    if not srcs:
        srcs = [] if include else [main or name + ".py"]
    kwargs.update(
        srcs = srcs,
        test_files = [main] if main else test_files(name, srcs),
        include = include,
        deps = deps + [label + ".deps" for label in include],
        pytest_files = pytest_files(),
    )

    # It is our runner that installs the model.
    if "runner" not in kwargs:
        if tensorflow:
            kwargs["package"] = package_for_tests()
        else:
            args = args + ["--without-tensorflow"]

    # testing/suites.py explains each share.
    exhaustive_tags = tags + [EXHAUSTIVE_TAG]
    if exhaustive == "all":
        _test(name, ipus, exhaustive_tags, args = args + ["--suite-share=exhaustive"], **kwargs)
    elif exhaustive == "some":
        _test(name, ipus, tags, args = args + ["--suite-share=unmarked"], **kwargs)
        _test(name + ".exhaustive", ipus, exhaustive_tags, args = args + ["--suite-share=marked"], **kwargs)
    else:
        _test(name, ipus, tags, args = args, **kwargs)
