load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

package(default_visibility = ["//:__subpackages__"])

ipu_py_library(
    name = "reporting",
    srcs = glob(
        ["*.py"],
        exclude = ["*_test.py"],
    ),
    data = glob(["*.jinja"]),
    deps = ["//ipu_tensorflow_addons/_support"],
)

ipu_package()
