"""Collects a package's tests and modules, and checks that none is left out."""

load(":complaint.bzl", "complaint_test")
load(":files.bzl", "find", "is_named_like_a_test", "pytest_files")
load(":package_parts.bzl", "package_for_tests")
load(":python.bzl", "python_library", "python_test")

# A test with this tag is in `exhaustive_tests`, and not in `all_tests`.
EXHAUSTIVE_TAG = "exhaustive_test"

# The tag of what `ipu_py_test_files` defines.
TEST_FILES_TAG = "test_files"

def _srcs(rule, attribute = "srcs"):
    return [label.lstrip(":") for label in rule.get(attribute, [])]

def _from_root(path):
    return (native.package_name() + "/" + path).lstrip("/")

def _rules(kind):
    return [rule for rule in native.existing_rules().values() if rule["kind"] == kind]

def _tested_files():
    """Returns the files that this package's tests run, or that it offers to others."""
    offers = [rule for rule in _rules("filegroup") if TEST_FILES_TAG in rule["tags"]]
    return (
        [file for rule in _rules("python_test") for file in _srcs(rule, "test_files")] +
        [file for rule in offers for file in _srcs(rule)]
    )

def _files_that_tests_run():
    """Returns labels for every file that a test of this package runs, each once."""
    labels = []
    for rule in _rules("python_test"):
        labels += [file for file in _srcs(rule, "test_files") if ":" not in file]
        labels += list(rule["include"])
    return depset(labels).to_list()

def _test_libraries():
    """Adds a test for each test_*.py that has only a library, as pytest would."""
    rules = native.existing_rules().values()
    tested = _tested_files()
    for file in find(["test_*.py"]):
        owners = [rule for rule in rules if rule["kind"].startswith("python_") and file in _srcs(rule)]
        if owners and file not in tested:
            python_test(
                name = file[:-len(".py")] + ".cases",
                test_files = [file],
                package = package_for_tests(),
                args = ["--library"],
                pytest_files = pytest_files(),
                tags = ["layout"],
                deps = [owners[0]["name"]],
            )

def _layout_problems(subpackages):
    """Returns a message for each file and subpackage that would be left out."""
    package = native.package_name()
    rules = native.existing_rules().values()
    owned = [file for rule in rules for file in _srcs(rule)] + pytest_files()
    tested = _tested_files()
    problems = [
        "{} has no target. Add an {} for it to {}.".format(
            _from_root(file),
            "ipu_py_test" if is_named_like_a_test(file) else "ipu_py_library",
            _from_root("BUILD"),
        )
        for file in find(["*.py"])
        if file not in (tested if is_named_like_a_test(file) else owned)
    ]

    # Bazel 4 cannot list subpackages. There, and at the root, //:left_out_test
    # finds those that have tests.
    if package and hasattr(native, "subpackages"):
        problems += [
            "{0}/{1} is not in all_tests. Add it to `subpackages` in {0}/BUILD.".format(package, child)
            for child in native.subpackages(include = ["**"], allow_empty = True)
            if child not in subpackages
        ]
    return problems

def _suite(name, other_tests, exhaustive):
    """Defines a suite of `other_tests`, and this package's tests of one kind."""
    native.test_suite(
        name = name,
        # Bazel takes an empty `tests` to mean all of the package's, so it is
        # this filter that leaves out the other kind.
        tags = [EXHAUSTIVE_TAG if exhaustive else "-" + EXHAUSTIVE_TAG],
        tests = other_tests + [
            rule["name"]
            for rule in native.existing_rules().values()
            if rule["kind"].endswith("_test") and
               "manual" not in rule["tags"] and
               (EXHAUSTIVE_TAG in rule["tags"]) == exhaustive
        ],
        visibility = ["//visibility:public"],
    )

def ipu_package(name = "all_tests", subpackages = [], other_tests = [], other_exhaustive_tests = []):
    """Ends a BUILD file.

    It puts each test in one of two suites, `all_tests` and `exhaustive_tests`,
    and each library in `all_modules`. They cover the subpackages too. While a
    Python file has no target, or a subpackage is not listed, `all_tests` also
    has a `layout_test` that fails and says so.

    `pytest_files` has the package's conftest.py and ini files, for the `data`
    of tests in its subpackages.

    Args:
      name: The name of the main suite.
      subpackages: The packages just below this one, relative to it.
      other_tests: Tests from elsewhere to include in the main suite.
      other_exhaustive_tests: Those to include in `exhaustive_tests`.
    """
    _test_libraries()
    problems = _layout_problems(subpackages)
    if problems:
        complaint_test(name = "layout_test", size = "small", problems = problems, tags = ["layout"])

    children = ["//" + _from_root(child) for child in subpackages]
    _suite(
        name,
        other_tests + [child + ":" + name for child in children],
        exhaustive = False,
    )
    _suite(
        "exhaustive_tests",
        other_exhaustive_tests + [child + ":exhaustive_tests" for child in children],
        exhaustive = True,
    )
    native.filegroup(
        name = "pytest_files",
        srcs = pytest_files(),
        visibility = ["//visibility:public"],
    )

    # What //:left_out_test compares with the files of the workspace.
    native.filegroup(
        name = "all_test_files",
        srcs = _files_that_tests_run() + native.glob(["BUILD*"]) +
               [child + ":all_test_files" for child in children],
        visibility = ["//visibility:public"],
    )
    python_library(
        name = "all_modules",
        deps = [child + ":all_modules" for child in children] + [
            rule["name"]
            for rule in _rules("python_library")
            if TEST_FILES_TAG not in rule["tags"]
        ],
        visibility = ["//visibility:public"],
    )
