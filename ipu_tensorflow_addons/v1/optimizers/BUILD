load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "optimizers",
    srcs = ["__init__.py"],
)

ipu_package()
