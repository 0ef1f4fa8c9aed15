load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//ipu_tensorflow_addons:__subpackages__"])

ipu_py_library(
    name = "cli",
    srcs = ["__init__.py"],
)

ipu_py_library(name = "common")

ipu_py_library(
    name = "main",
    deps = [
        ":common",
        ":run",
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/cli/doctor:subcommand",
        "//ipu_tensorflow_addons/cli/goldens:subcommand",
        "//ipu_tensorflow_addons/cli/plan:subcommand",
    ],
)

ipu_py_library(
    name = "run",
    deps = [
        ":common",
        "//ipu_tensorflow_addons/ipu_model",
        "//ipu_tensorflow_addons/sdk:flags",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_test(
    name = "run_test",
    size = "medium",
    deps = [
        "//ipu_tensorflow_addons:__main__",
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/keras",
        "//ipu_tensorflow_addons/testing:marks",
    ],
)

ipu_package(subpackages = [
    "doctor",
    "goldens",
    "plan",
])
