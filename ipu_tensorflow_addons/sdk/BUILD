load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "sdk",
    srcs = ["__init__.py"],
)

ipu_py_library(
    name = "flags",
    deps = ["//ipu_tensorflow_addons/_support:limits"],
)

ipu_py_test(
    name = "flags_test",
    size = "small",
    deps = [
        ":flags",
        "//ipu_tensorflow_addons/testing:properties",
    ],
)

ipu_py_library(name = "hardware")

ipu_py_test(
    name = "hardware_test",
    size = "small",
    deps = [
        ":hardware",
        "//ipu_tensorflow_addons/testing:properties",
    ],
)

ipu_py_library(name = "limits")

ipu_py_library(name = "stack")

ipu_package()
