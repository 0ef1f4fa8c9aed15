load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//ipu_tensorflow_addons:__subpackages__"])

ipu_py_library(
    name = "ops",
    srcs = ["__init__.py"],
    deps = ["//ipu_tensorflow_addons/compat"],
)

ipu_py_library(
    name = "attention",
    deps = [
        ":indices",
        ":packing",
        "//ipu_tensorflow_addons/backends/poplar:device",
        "//ipu_tensorflow_addons/backends/portable:attention",
        "//ipu_tensorflow_addons/backends/portable:tensors",
    ],
)

ipu_py_library(name = "checks")

ipu_py_library(
    name = "ctc",
    deps = [
        ":checks",
        ":indices",
        "//ipu_tensorflow_addons/backends/poplar:ctc",
        "//ipu_tensorflow_addons/backends/poplar:device",
        "//ipu_tensorflow_addons/backends/portable:ctc_loss",
        "//ipu_tensorflow_addons/backends/portable:ctc_search",
        "//ipu_tensorflow_addons/backends/portable:tensors",
    ],
)

ipu_py_library(
    name = "dropout",
    deps = [
        "//ipu_tensorflow_addons/backends/poplar:device",
        "//ipu_tensorflow_addons/backends/poplar:dropout",
        "//ipu_tensorflow_addons/backends/portable:dropout",
        "//ipu_tensorflow_addons/backends/portable:tensors",
    ],
)

ipu_py_library(
    name = "f8_ops",
    visibility = ["//visibility:public"],
    deps = [
        "//ipu_tensorflow_addons/backends/poplar:device",
        "//ipu_tensorflow_addons/backends/poplar:f8",
        "//ipu_tensorflow_addons/backends/portable:f8",
        "//ipu_tensorflow_addons/backends/portable:tensors",
    ],
)

ipu_py_library(
    name = "hints",
    deps = [
        "//ipu_tensorflow_addons/backends/poplar:device",
        "//ipu_tensorflow_addons/backends/poplar:hints",
    ],
)

ipu_py_library(
    name = "indices",
)

ipu_py_library(
    name = "linear",
    deps = [
        ":checks",
        ":indices",
        "//ipu_tensorflow_addons/backends/poplar:device",
        "//ipu_tensorflow_addons/backends/poplar:linear",
        "//ipu_tensorflow_addons/backends/portable:embedding",
        "//ipu_tensorflow_addons/backends/portable:tensors",
    ],
)

ipu_py_test(
    name = "lowering_test",
    size = "medium",
    deps = [
        ":dropout",
        ":normalization",
    ],
)

ipu_py_library(
    name = "normalization",
    deps = [
        ":checks",
        "//ipu_tensorflow_addons/backends/poplar:device",
        "//ipu_tensorflow_addons/backends/poplar:normalization",
        "//ipu_tensorflow_addons/backends/portable:normalization",
        "//ipu_tensorflow_addons/backends/portable:tensors",
    ],
)

ipu_py_library(
    name = "packing",
    deps = [
        "//ipu_tensorflow_addons/backends/poplar:device",
        "//ipu_tensorflow_addons/backends/portable:compilation",
        "//ipu_tensorflow_addons/backends/portable:tensors",
        "//ipu_tensorflow_addons/compat",
    ],
)

ipu_py_library(
    name = "recurrent",
    deps = [
        ":checks",
        ":indices",
        "//ipu_tensorflow_addons/backends:cells",
        "//ipu_tensorflow_addons/backends/poplar:device",
        "//ipu_tensorflow_addons/backends/poplar:recurrent",
        "//ipu_tensorflow_addons/backends/portable:recurrent",
        "//ipu_tensorflow_addons/backends/portable:tensors",
        "//ipu_tensorflow_addons/compat",
    ],
)

ipu_py_library(
    name = "update_rules",
    deps = ["//ipu_tensorflow_addons/backends/portable:compilation"],
)

ipu_py_library(
    name = "update_slots",
)

ipu_py_library(
    name = "updates",
    deps = [
        ":update_rules",
        ":update_slots",
        "//ipu_tensorflow_addons/backends/portable:compilation",
    ],
)

ipu_package()
