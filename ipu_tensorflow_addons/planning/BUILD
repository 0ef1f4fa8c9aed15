load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//:__subpackages__"])

ipu_py_library(
    name = "planning",
    srcs = glob(
        ["**/*.py"],
        exclude = ["**/*_test.py"],
    ),
    deps = ["//ipu_tensorflow_addons/_support"],
)

ipu_py_test(
    name = "planning_test",
    size = "small",
    srcs = glob(["*_test.py"]),
    tensorflow = False,
    deps = [
        ":planning",
        "//ipu_tensorflow_addons/testing:properties",
    ],
)

ipu_package(subpackages = ["estimation"])
