load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

package(default_visibility = ["//ipu_tensorflow_addons:__subpackages__"])

ipu_py_library(
    name = "compat",
    srcs = ["__init__.py"],
    deps = ["//ipu_tensorflow_addons:base"],
)

ipu_py_library(
    name = "layer",
    deps = [
        ":compat",
        ":serialization",
    ],
)

ipu_py_library(name = "serialization")

ipu_package()
