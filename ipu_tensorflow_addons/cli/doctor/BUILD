load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//ipu_tensorflow_addons:__subpackages__"])

ipu_py_library(
    name = "doctor",
    srcs = ["__init__.py"],
)

ipu_py_library(
    name = "examination",
    deps = [
        ":probes",
        ":versions",
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/_support:isolation",
        "//ipu_tensorflow_addons/sdk:flags",
        "//ipu_tensorflow_addons/sdk:hardware",
        "//ipu_tensorflow_addons/sdk:limits",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_library(
    name = "probes",
    deps = ["//ipu_tensorflow_addons/keras"],
)

ipu_py_library(
    name = "subcommand",
    deps = [
        ":examination",
        "//ipu_tensorflow_addons/cli:common",
    ],
)

ipu_py_test(
    name = "subcommand_test",
    size = "medium",
    deps = [
        "//ipu_tensorflow_addons:__main__",
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_library(
    name = "versions",
    deps = [
        "//ipu_tensorflow_addons/sdk:limits",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_package()
