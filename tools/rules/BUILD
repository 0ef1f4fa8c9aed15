load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")
load(":configured.bzl", "has_sdk_flag")
load(":probe.bzl", "python_probe")

exports_files([
    "launcher.sh",
    "tests.bazelrc",
])

filegroup(
    name = "merge_coverage",
    srcs = ["merge_coverage.sh"],
    visibility = ["//visibility:public"],
)

constraint_setting(name = "availability")

# No platform has this.
constraint_value(
    name = "never",
    constraint_setting = ":availability",
    visibility = ["//visibility:public"],
)

# Nor this. NEEDS_BUILT_IN_MODEL asks for it only when there is an SDK.
constraint_value(
    name = "stock_tensorflow",
    constraint_setting = ":availability",
    visibility = ["//visibility:public"],
)

has_sdk_flag(
    name = "has_sdk",
    visibility = ["//visibility:public"],
)

config_setting(
    name = "sdk",
    flag_values = {":has_sdk": "True"},
    visibility = ["//visibility:public"],
)

ipu_py_library(
    name = "left_out",
    data = [":test_files"],
    visibility = ["//:__pkg__"],
)

ipu_py_library(
    name = "scan",
    visibility = ["//tools/sweep:__pkg__"],
)

ipu_py_library(
    name = "sample_tests",
    visibility = ["//ipu_tensorflow_addons/testing:__pkg__"],
    deps = [
        "//ipu_tensorflow_addons/testing:runner",
        "//tools/configure:mock_sdk",
    ],
)

ipu_py_test(
    name = "rules_test",
    size = "small",
    srcs = glob(["*_test.py"]),
    data = ["launcher.sh"],
    tensorflow = False,
    deps = [":scan"],
)

python_probe(
    name = "all_pytest_files",
    srcs = ["scan.py"],
    arguments = ["pytest"],
    visibility = ["//visibility:public"],
)

python_probe(
    name = "test_files",
    srcs = ["scan.py"],
    arguments = ["tests"],
)

ipu_package()
