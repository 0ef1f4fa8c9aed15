load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "experimental",
    srcs = ["__init__.py"],
    deps = ["//ipu_tensorflow_addons/keras"],
)

ipu_package(subpackages = ["auto_pipeline"])
