load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test_files")

package(default_visibility = ["//:__subpackages__"])

ipu_py_library(
    name = "compat",
    srcs = glob(
        ["**/*.py"],
        exclude = ["**/*_test.py"],
    ),
    deps = [
        "//ipu_tensorflow_addons:_typing",
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/sdk",
    ],
)

# Public labels of single modules, which the BUILD files of users' layers name.
alias(
    name = "layer",
    actual = ":compat",
)

alias(
    name = "serialization",
    actual = ":compat",
)

# Run by //ipu_tensorflow_addons:host_test.
ipu_py_test_files(
    name = "tests",
    srcs = glob(["**/*_test.py"]),
    data = ["//ipu_tensorflow_addons:all_modules"],
    deps = [
        ":compat",
        "//ipu_tensorflow_addons/ipu_model",
    ],
)

ipu_package()
