load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "reference",
    srcs = ["__init__.py"],
)

ipu_py_library(
    name = "attention",
    deps = [":normalization"],
)

ipu_py_library(name = "ctc")

ipu_py_library(name = "f8")

ipu_py_library(name = "normalization")

ipu_py_library(name = "optimizers")

ipu_py_library(name = "recurrent")

ipu_package()
