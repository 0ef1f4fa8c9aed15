load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

package(default_visibility = ["//ipu_tensorflow_addons/ops:__subpackages__"])

ipu_py_library(
    name = "portable",
    srcs = ["__init__.py"],
)

ipu_py_library(
    name = "attention",
    deps = [":tensors"],
)

ipu_py_library(
    name = "dropout",
    deps = [":tensors"],
)

ipu_py_library(
    name = "normalization",
    deps = [":tensors"],
)

ipu_py_library(name = "tensors")

ipu_package()
