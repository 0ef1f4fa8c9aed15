load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test_files")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "experimental",
    srcs = glob(
        ["**/*.py"],
        exclude = ["**/*_test.py"],
    ),
    deps = [
        "//ipu_tensorflow_addons:_typing",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras",  # Its __init__.py runs first.
        "//ipu_tensorflow_addons/planning",
        "//ipu_tensorflow_addons/planning/estimation",
    ],
)

# Run by //ipu_tensorflow_addons:host_test.
ipu_py_test_files(
    name = "tests",
    srcs = glob(["**/*_test.py"]),
    deps = [":experimental"],
)

ipu_package()
