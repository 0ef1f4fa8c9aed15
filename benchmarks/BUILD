load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_binary", "ipu_py_library", "ipu_py_test")

ipu_py_binary(
    name = "benchmarks",
    srcs = ["//benchmarks/speed:main"],
    deps = [
        "//benchmarks/speed:keras_steps",  # Another process imports it.
        "//benchmarks/speed:limits",  # Another process imports it.
        "//benchmarks/speed:main",
        "//benchmarks/speed:torch_steps",  # Another process imports it.
        "//benchmarks/speed:worker",  # Another process imports it.
    ],
)

ipu_py_binary(
    name = "gradients",
    deps = [
        "//conformance:planted",
        "//ipu_tensorflow_addons/sdk",
        "//ipu_tensorflow_addons/testing",
    ],
)

ipu_py_library(
    name = "hold_ipus",
    visibility = ["//visibility:public"],
    deps = [
        "//ipu_tensorflow_addons/pod",
        "//ipu_tensorflow_addons/sdk",
        "//ipu_tensorflow_addons/testing:reservation",
    ],
)

ipu_py_binary(
    name = "ipu_model",
    deps = [
        "//ipu_tensorflow_addons/ipu_model",
        "//ipu_tensorflow_addons/sdk",
    ],
)

ipu_py_binary(
    name = "planning",
    deps = [
        "//ipu_tensorflow_addons:_typing",
        "//ipu_tensorflow_addons/planning",
    ],
)

ipu_py_library(
    name = "mixes",
    deps = [
        "//ipu_tensorflow_addons/pod:simulated_sweeps",
        "//ipu_tensorflow_addons/pod:sweep",
        "//ipu_tensorflow_addons/sdk",
    ],
)

ipu_py_binary(
    name = "suspects",
    deps = [
        ":mixes",
        "//ipu_tensorflow_addons/pod:simulated_sweeps",
        "//ipu_tensorflow_addons/pod:sweep",
    ],
)

ipu_py_binary(
    name = "sweep",
    deps = [
        ":mixes",
        "//ipu_tensorflow_addons/pod:simulated_sweeps",
    ],
)

ipu_py_binary(
    name = "toolkit",
    deps = ["//ipu_tensorflow_addons/sdk"],
)

ipu_py_test(
    name = "trivial_test",
    size = "small",
    tags = ["manual"],
    tensorflow = False,
)

ipu_package(subpackages = ["speed"])
