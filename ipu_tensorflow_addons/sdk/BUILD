load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "sdk",
    srcs = glob(
        ["**/*.py"],
        exclude = ["**/*_test.py"],
    ),
    deps = ["//ipu_tensorflow_addons/_support"],
)

ipu_py_test(
    name = "sdk_test",
    size = "small",
    srcs = glob(["*_test.py"]),
    tensorflow = False,
    deps = [
        ":sdk",
        "//ipu_tensorflow_addons/testing:properties",
    ],
)

ipu_package()
