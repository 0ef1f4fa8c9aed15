load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test_files")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "ops",
    srcs = glob(
        ["**/*.py"],
        exclude = ["**/*_test.py"],
    ),
    deps = [
        "//ipu_tensorflow_addons:_typing",
        "//ipu_tensorflow_addons/backends",
        "//ipu_tensorflow_addons/compat",
    ],
)

# Public labels of single modules, which the BUILD files of users' layers name.
alias(
    name = "checks",
    actual = ":ops",
)

alias(
    name = "linear",
    actual = ":ops",
)

# Run by //ipu_tensorflow_addons:host_test.
ipu_py_test_files(
    name = "tests",
    srcs = glob(["**/*_test.py"]),
    deps = [
        ":ops",
        "//ipu_tensorflow_addons/testing:marks",
    ],
)

ipu_package()
