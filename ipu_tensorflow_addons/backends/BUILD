load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

package(default_visibility = [
    "//ipu_tensorflow_addons/backends:__subpackages__",
    "//ipu_tensorflow_addons/ipu_model:__subpackages__",
    "//ipu_tensorflow_addons/ops:__subpackages__",
])

ipu_py_library(
    name = "backends",
    srcs = ["__init__.py"],
)

ipu_py_library(
    name = "cells",
    visibility = ["//ipu_tensorflow_addons:__subpackages__"],
)

ipu_package(subpackages = [
    "poplar",
    "portable",
])
