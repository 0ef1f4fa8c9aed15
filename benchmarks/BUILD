load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_binary", "ipu_py_test")

ipu_py_binary(
    name = "ipu_model",
    deps = [
        "//ipu_tensorflow_addons/ipu_model",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_binary(
    name = "toolkit",
    deps = ["//ipu_tensorflow_addons/sdk:stack"],
)

ipu_py_test(
    name = "trivial_test",
    size = "small",
    tags = ["manual"],
)

ipu_package()
