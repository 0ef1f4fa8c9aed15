load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "utils",
    srcs = ["__init__.py"],
    deps = ["//ipu_tensorflow_addons/keras/experimental/auto_pipeline"],
)

ipu_py_library(
    name = "keras_utils",
    deps = [
        ":utils",
        "//ipu_tensorflow_addons/compat:keras_internals",
        "//ipu_tensorflow_addons/planning/estimation:layer_types",
        "//ipu_tensorflow_addons/planning/estimation:profiles",
    ],
)

ipu_py_library(
    name = "profiler",
    deps = [
        ":keras_utils",
        ":utils",
        "//ipu_tensorflow_addons/compat:keras_internals",
    ],
)

ipu_py_library(
    name = "pva_utils",
    deps = [
        ":utils",
    ],
)

ipu_py_library(
    name = "types",
    deps = [
        ":utils",
        "//ipu_tensorflow_addons/planning:formats",
    ],
)

ipu_py_library(
    name = "types_utils",
    deps = [
        ":utils",
        "//ipu_tensorflow_addons/planning:checks",
        "//ipu_tensorflow_addons/planning:costs",
        "//ipu_tensorflow_addons/planning:formats",
    ],
)

ipu_package()
