load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_test")

ipu_py_test(
    name = "conftest_test",
    size = "small",
    data = [
        "//conformance:fixtures.py",
        "//ipu_tensorflow_addons/ipu_model:__init__.py",
    ],
    tensorflow = False,
    deps = [
        "//ipu_tensorflow_addons/testing:marks",
        "//ipu_tensorflow_addons/testing:plugin",
    ],
)

ipu_py_test(
    name = "left_out_test",
    size = "small",
    srcs = ["//tools/rules:left_out"],
    args = [],  # The folders whose tests are not meant to be in all_tests.
    data = [
        ":all_test_files",
        "//ipu_tensorflow_addons:all_test_files",
    ],
    runner = "//tools/rules:left_out",
    tags = ["layout"],
)

exports_files(["pyproject.toml"])

filegroup(
    name = "project_files",
    srcs = [
        "LICENSE.txt",
        "README.md",
        "pyproject.toml",
        "setup.py",
    ],
    visibility = ["//tools/wheel:__pkg__"],
)

ipu_package(subpackages = [
    "benchmarks",
    "conformance",
    "docs",
    "examples",
    "tools",
])
