load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_binary", "ipu_py_library", "ipu_py_test")

ipu_py_binary(
    name = "digit_strips",
    deps = [
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_test(
    name = "digit_strips_test",
    size = "medium",
    deps = [":digit_strips"],
)

ipu_py_binary(
    name = "digits",
    deps = [
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_test(
    name = "digits_test",
    size = "medium",
    deps = [":digits"],
)

ipu_py_library(
    name = "ipu_digits",
    deps = [
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_test(
    name = "ipu_digits_test",
    size = "medium",
    deps = [
        ":ipu_digits",
        "//conformance:fixtures",
    ],
)

ipu_package()
