load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test_files")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "migration",
    srcs = glob(
        ["**/*.py"],
        exclude = ["**/*_test.py"],
    ),
    deps = [
        "//ipu_tensorflow_addons:_typing",
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras",
    ],
)

# Run by //ipu_tensorflow_addons:host_test.
ipu_py_test_files(
    name = "tests",
    srcs = glob(["**/*_test.py"]),
    deps = [
        ":migration",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:marks",
    ],
)

ipu_package()
