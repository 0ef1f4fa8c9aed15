load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//benchmarks:__pkg__"])

ipu_py_library(
    name = "keras_steps",
    deps = [
        ":workloads",
        "//ipu_tensorflow_addons:_typing",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
    ],
)

ipu_py_library(name = "limits")

ipu_py_library(
    name = "main",
    deps = [
        ":race",
        ":report",
        ":workloads",
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/reporting",
    ],
)

ipu_py_library(
    name = "race",
    deps = [
        ":workloads",
        "//ipu_tensorflow_addons/_support",
    ],
)

ipu_py_library(
    name = "report",
    deps = [":workloads"],
)

ipu_py_test(
    name = "speed_test",
    size = "medium",
    tensorflow = False,
    deps = [
        ":race",
        ":report",
        ":workloads",
        "//ipu_tensorflow_addons/_support",
    ],
)

ipu_py_library(
    name = "torch_steps",
    deps = [":workloads"],
)

ipu_py_library(
    name = "worker",
    deps = [":workloads"],
)

ipu_py_library(name = "workloads")

ipu_package()
