load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "keras",
    srcs = ["__init__.py"],
    deps = [
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
    ],
)

ipu_package(subpackages = [
    "experimental",
    "layers",
    "optimizers",
])
