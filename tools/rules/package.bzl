"""Collects a package's tests and modules, and checks that none is left out."""

load(":complaint.bzl", "complaint_test")
load(":files.bzl", "find", "pytest_files")
load(":python.bzl", "python_library", "python_test")

def _files(rules):
    return [label.lstrip(":") for rule in rules for label in rule.get("srcs", [])]

def _path(relative):
    return (native.package_name() + "/" + relative).lstrip("/")

def _is_test(file):
    name = file.rpartition("/")[2]
    return name.endswith("_test.py") or name.startswith("test_") and name.endswith(".py")

def _tested(rules):
    # The runner takes only a test's first file.
    return [rule["srcs"][0].lstrip(":") for rule in rules if rule["kind"] == "python_test"]

def _test_libraries():
    """Adds a test for each test_*.py that has only a library, as pytest would."""
    rules = native.existing_rules().values()
    tested = _tested(rules)
    for file in find(["test_*.py"]):
        owners = [rule for rule in rules if rule["kind"].startswith("python_") and file in _files([rule])]
        if owners and file not in tested:
            python_test(
                name = file[:-len(".py")] + ".cases",
                srcs = [file],
                args = ["--library"],
                pytest_files = pytest_files(),
                tags = ["layout"],
                deps = [owners[0]["name"]],
            )

def _problems(subpackages):
    package = native.package_name()
    rules = native.existing_rules().values()
    owned = _files(rules) + pytest_files()
    tested = _tested(rules)
    problems = [
        "{} has no target. Add an {} for it to {}.".format(
            _path(file),
            "ipu_py_test" if _is_test(file) else "ipu_py_library",
            _path("BUILD"),
        )
        for file in find(["*.py"])
        if file not in (tested if _is_test(file) else owned)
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

def ipu_package(name = "all_tests", subpackages = [], other_tests = []):
    """Ends a BUILD file.

    It defines `all_tests`, and `all_modules` for the wheel. Both cover the
    subpackages too. While a Python file has no target, or a subpackage is not
    listed, `all_tests` also has a `layout_test` that fails and says so.

    `pytest_files` has the package's conftest.py and ini files, for the `data`
    of tests in its subpackages.

    Args:
      name: The name of the test suite.
      subpackages: The packages just below this one, relative to it.
      other_tests: Tests from elsewhere to include in the suite.
    """
    _test_libraries()
    problems = _problems(subpackages)
    if problems:
        complaint_test(name = "layout_test", size = "small", problems = problems)

    children = ["//" + _path(child) for child in subpackages]
    rules = native.existing_rules().values()
    native.test_suite(
        name = name,
        tests = other_tests + [child + ":" + name for child in children] + [
            rule["name"]
            for rule in rules
            if rule["kind"].endswith("_test") and "manual" not in rule["tags"]
        ],
        visibility = ["//visibility:public"],
    )
    native.filegroup(
        name = "pytest_files",
        srcs = pytest_files(),
        visibility = ["//visibility:public"],
    )

    # What //:left_out_test compares with the files of the workspace.
    test_files = {file: None for file in _tested(rules) if ":" not in file}
    native.filegroup(
        name = "all_test_files",
        srcs = test_files.keys() + native.glob(["BUILD*"]) +
               [child + ":all_test_files" for child in children],
        visibility = ["//visibility:public"],
    )
    python_library(
        name = "all_modules",
        deps = [child + ":all_modules" for child in children] + [
            rule["name"]
            for rule in rules
            if rule["kind"] == "python_library"
        ],
        visibility = ["//visibility:public"],
    )
