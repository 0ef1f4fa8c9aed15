load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "v1",
    srcs = ["__init__.py"],
    deps = [
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/v1/layers",
        "//ipu_tensorflow_addons/v1/optimizers",
    ],
)

ipu_package(subpackages = [
    "layers",
    "optimizers",
])
