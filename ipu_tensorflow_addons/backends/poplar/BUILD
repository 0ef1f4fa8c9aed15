load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = [
    "//conformance:__subpackages__",
    "//ipu_tensorflow_addons/ops:__subpackages__",
])

ipu_py_library(
    name = "poplar",
    srcs = ["__init__.py"],
)

ipu_py_library(name = "ctc")

ipu_py_library(
    name = "device",
    deps = [":serving"],
)

ipu_py_test(
    name = "device_test",
    size = "medium",
    deps = [":device"],
)

ipu_py_library(name = "dropout")

ipu_py_library(name = "f8")

ipu_py_library(name = "hints")

ipu_py_library(name = "linear")

ipu_py_library(name = "normalization")

ipu_py_library(
    name = "recurrent",
    deps = ["//ipu_tensorflow_addons/backends:cells"],
)

ipu_py_library(
    name = "serving",
)

ipu_package()
