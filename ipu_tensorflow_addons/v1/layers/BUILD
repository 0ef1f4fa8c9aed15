load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "layers",
    srcs = ["__init__.py"],
    deps = [":rnn_ops"],
)

ipu_py_library(
    name = "rnn_ops",
    deps = [
        "//ipu_tensorflow_addons/compat:v1",
        "//ipu_tensorflow_addons/ops:checks",
        "//ipu_tensorflow_addons/ops:recurrent",
    ],
)

ipu_py_test(
    name = "rnn_ops_test",
    size = "medium",
    deps = [
        ":rnn_ops",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing/reference:recurrent",
    ],
)

ipu_package()
