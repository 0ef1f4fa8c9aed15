"""Collects a package's tests and modules, and checks that none is left out."""

load(":complaint.bzl", "complaint_test")
load(":python.bzl", "python_library")

def _files(rules):
    return [label.lstrip(":") for rule in rules for label in rule.get("srcs", [])]

def _path(relative):
    return (native.package_name() + "/" + relative).lstrip("/")

def _problems(subpackages):
    package = native.package_name()
    rules = native.existing_rules().values()
    owned = _files(rules)

    # The runner takes only a test's first file.
    tested = [
        rule["srcs"][0].lstrip(":")
        for rule in rules
        if rule["kind"] == "python_test"
    ]

    # A deeper search from the root would wander into Bazel's outputs.
    patterns = ["**/*.py"] if package else ["*.py", "*/*.py"]
    problems = []
    for file in native.glob(patterns, exclude = [".*/*", "bazel-*/*"], allow_empty = True):
        is_test = file.endswith("_test.py")
        if file not in (tested if is_test else owned):
            problems.append("{} has no target. Add an {} for it to {}.".format(
                _path(file),
                "ipu_py_test" if is_test else "ipu_py_library",
                _path("BUILD"),
            ))

    # Bazel 4 cannot list subpackages. Those of the root may be the user's own.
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

    Args:
      name: The name of the test suite.
      subpackages: The packages just below this one, relative to it.
      other_tests: Tests from elsewhere to include in the suite.
    """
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
    python_library(
        name = "all_modules",
        deps = [child + ":all_modules" for child in children] + [
            rule["name"]
            for rule in rules
            if rule["kind"] == "python_library"
        ],
        visibility = ["//visibility:public"],
    )
