load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_binary", "ipu_py_library", "ipu_py_test")

ipu_py_binary(
    name = "benchmarks",
    srcs = ["//benchmarks/speed:main"],
    deps = [
        "//benchmarks/speed:keras_steps",
        "//benchmarks/speed:limits",
        "//benchmarks/speed:main",
        "//benchmarks/speed:torch_steps",
        "//benchmarks/speed:worker",
    ],
)

ipu_py_binary(
    name = "gradients",
    deps = [
        "//conformance:planted",
        "//ipu_tensorflow_addons/sdk:stack",
        "//ipu_tensorflow_addons/testing",
    ],
)

ipu_py_library(
    name = "hold_ipus",
    visibility = ["//visibility:public"],
    deps = [
        "//ipu_tensorflow_addons/pod:locks",
        "//ipu_tensorflow_addons/sdk:hardware",
        "//ipu_tensorflow_addons/testing:reservation",
    ],
)

ipu_py_binary(
    name = "ipu_model",
    deps = [
        "//ipu_tensorflow_addons/ipu_model",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_binary(
    name = "planning",
    deps = [
        "//ipu_tensorflow_addons/planning:checks",
        "//ipu_tensorflow_addons/planning:costs",
        "//ipu_tensorflow_addons/planning:ipus",
        "//ipu_tensorflow_addons/planning:search",
    ],
)

ipu_py_binary(name = "sweep")

ipu_py_binary(
    name = "toolkit",
    deps = ["//ipu_tensorflow_addons/sdk:stack"],
)

ipu_py_test(
    name = "trivial_test",
    size = "small",
    tags = ["manual"],
)

ipu_package(subpackages = ["speed"])
