load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "prediction",
    srcs = ["__init__.py"],
    deps = ["//ipu_tensorflow_addons/keras/experimental/auto_pipeline"],
)

ipu_py_library(
    name = "max_throughput",
    deps = [
        ":partition",
        ":partition_evaluate",
        ":prediction",
        "//ipu_tensorflow_addons/planning:checks",
        "//ipu_tensorflow_addons/planning:costs",
        "//ipu_tensorflow_addons/planning:formats",
    ],
)

ipu_py_library(
    name = "partition",
    deps = [
        ":prediction",
        "//ipu_tensorflow_addons/compat:stages",
        "//ipu_tensorflow_addons/keras/experimental/auto_pipeline/utils:pva_utils",
        "//ipu_tensorflow_addons/planning:checks",
        "//ipu_tensorflow_addons/planning:costs",
        "//ipu_tensorflow_addons/planning:formats",
        "//ipu_tensorflow_addons/planning:ipus",
        "//ipu_tensorflow_addons/planning:search",
        "//ipu_tensorflow_addons/planning/estimation:inputs",
        "//ipu_tensorflow_addons/planning/estimation:profiles",
    ],
)

ipu_py_library(
    name = "partition_evaluate",
    deps = [
        ":prediction",
        "//ipu_tensorflow_addons/keras/experimental/auto_pipeline/utils:pva_utils",
        "//ipu_tensorflow_addons/planning:checks",
        "//ipu_tensorflow_addons/planning:costs",
        "//ipu_tensorflow_addons/planning:formats",
    ],
)

ipu_package()
