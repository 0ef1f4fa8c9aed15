load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//:__subpackages__"])

ipu_py_library(
    name = "pod",
    srcs = ["__init__.py"],
)

ipu_py_library(
    name = "locks",
    deps = ["//ipu_tensorflow_addons/sdk:hardware"],
)

ipu_py_test(
    name = "locks_test",
    size = "small",
    deps = [
        ":locks",
        "//ipu_tensorflow_addons/sdk:hardware",
    ],
)

ipu_py_library(
    name = "packing",
    deps = ["//ipu_tensorflow_addons/sdk:hardware"],
)

ipu_package()
