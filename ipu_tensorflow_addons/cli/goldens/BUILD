load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//ipu_tensorflow_addons:__subpackages__"])

ipu_py_library(
    name = "goldens",
    srcs = ["__init__.py"],
)

ipu_py_library(name = "catalogue")

ipu_py_library(
    name = "compute",
    deps = [
        ":catalogue",
        ":kernels",
        "//ipu_tensorflow_addons/_support:limits",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/ipu_model",
        "//ipu_tensorflow_addons/sdk:flags",
        "//ipu_tensorflow_addons/sdk:hardware",
        "//ipu_tensorflow_addons/sdk:stack",
        "//ipu_tensorflow_addons/testing:device",
        "//ipu_tensorflow_addons/testing:placement",
    ],
)

ipu_py_library(
    name = "files",
    deps = [
        ":catalogue",
        "//ipu_tensorflow_addons/_support:limits",
    ],
)

ipu_py_library(
    name = "kernels",
    deps = [
        "//ipu_tensorflow_addons/backends:cells",
        "//ipu_tensorflow_addons/ops:attention",
        "//ipu_tensorflow_addons/ops:ctc",
        "//ipu_tensorflow_addons/ops:f8_ops",
        "//ipu_tensorflow_addons/ops:linear",
        "//ipu_tensorflow_addons/ops:normalization",
        "//ipu_tensorflow_addons/ops:recurrent",
        "//ipu_tensorflow_addons/ops:update_rules",
    ],
)

ipu_py_test(
    name = "operations_test",
    size = "medium",
    deps = [
        ":catalogue",
        ":files",
        ":sets",
        "//ipu_tensorflow_addons/_support:isolation",
        "//ipu_tensorflow_addons/testing/reference:ctc",
        "//ipu_tensorflow_addons/testing/reference:f8",
        "//ipu_tensorflow_addons/testing/reference:normalization",
        "//ipu_tensorflow_addons/testing/reference:optimizers",
        "//ipu_tensorflow_addons/testing/reference:recurrent",
    ],
)

ipu_py_library(
    name = "sets",
    deps = [
        ":catalogue",
        ":compute",
        ":files",
        "//ipu_tensorflow_addons/_support:isolation",
    ],
)

ipu_py_library(
    name = "subcommand",
    deps = [
        ":catalogue",
        ":files",
        ":sets",
        "//ipu_tensorflow_addons/_support:isolation",
        "//ipu_tensorflow_addons/cli:common",
    ],
)

ipu_py_test(
    name = "subcommand_test",
    size = "medium",
    deps = [
        "//ipu_tensorflow_addons:__main__",
        "//ipu_tensorflow_addons:base",
    ],
)

ipu_package()
