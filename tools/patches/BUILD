load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

ipu_py_library(
    name = "patches",
    srcs = glob(
        ["*.py"],
        exclude = ["*_test.py"],
    ),
)

ipu_py_test(
    name = "patches_test",
    size = "small",
    srcs = glob(["*_test.py"]),
    data = [
        "//docs:patches.md",
        "//ipu_tensorflow_addons:all_modules",
    ],
    tensorflow = False,
    deps = [":patches"],
)

ipu_package()
