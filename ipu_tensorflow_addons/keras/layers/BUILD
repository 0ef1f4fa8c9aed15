load("//tools/rules:defs.bzl", "IPU_COUNTS", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//visibility:public"])

[
    ipu_py_test(
        name = "layers_{}_ipus_test".format(ipus),
        srcs = ["layers_hardware_test.py"],
        ipus = ipus,
        deps = [
            ":normalization",
            "//ipu_tensorflow_addons/testing:arrays",
            "//ipu_tensorflow_addons/testing:device",
            "//ipu_tensorflow_addons/testing/reference:normalization",
        ],
    )
    for ipus in IPU_COUNTS
]

ipu_py_library(
    name = "layers",
    srcs = ["__init__.py"],
    deps = [
        ":dropout",
        ":effective_transformer",
        ":normalization",
    ],
)

ipu_py_library(
    name = "dropout",
    deps = [
        "//ipu_tensorflow_addons/compat:layer",
        "//ipu_tensorflow_addons/compat:serialization",
        "//ipu_tensorflow_addons/ops:dropout",
    ],
)

ipu_py_test(
    name = "dropout_test",
    size = "medium",
    deps = [
        ":dropout",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
        "//ipu_tensorflow_addons/testing:properties",
    ],
)

ipu_py_library(
    name = "effective_transformer",
    deps = [
        ":dropout",
        ":normalization",
        "//ipu_tensorflow_addons/compat:layer",
        "//ipu_tensorflow_addons/compat:serialization",
        "//ipu_tensorflow_addons/ops:attention",
        "//ipu_tensorflow_addons/ops:checks",
    ],
)

ipu_py_test(
    name = "effective_transformer_test",
    size = "medium",
    deps = [
        ":effective_transformer",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
        "//ipu_tensorflow_addons/testing:properties",
        "//ipu_tensorflow_addons/testing/reference:attention",
    ],
)

ipu_py_library(
    name = "ipu_layer",
    deps = ["//ipu_tensorflow_addons/compat:layer"],
)

ipu_py_library(
    name = "normalization",
    deps = [
        ":ipu_layer",
        "//ipu_tensorflow_addons/compat:serialization",
        "//ipu_tensorflow_addons/ops:checks",
        "//ipu_tensorflow_addons/ops:normalization",
    ],
)

ipu_py_test(
    name = "normalization_test",
    size = "medium",
    deps = [
        ":normalization",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
        "//ipu_tensorflow_addons/testing:properties",
        "//ipu_tensorflow_addons/testing/reference:normalization",
    ],
)

ipu_package()
