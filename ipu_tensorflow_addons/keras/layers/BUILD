load("//tools/rules:defs.bzl", "IPU_COUNTS", "ipu_package", "ipu_py_library", "ipu_py_test", "ipu_py_test_files")

package(default_visibility = ["//visibility:public"])

# The files that import conformance.fixtures, which installs the built-in model.
MODEL_TESTS = ["on_ipu_test.py"]

ipu_py_library(
    name = "layers",
    srcs = glob(
        ["**/*.py"],
        exclude = ["**/*_test.py"],
    ),
    deps = [
        "//ipu_tensorflow_addons:_typing",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/ops",
    ],
)

ipu_py_test(
    name = "layers_test",
    size = "medium",
    srcs = glob(
        ["*_test.py"],
        exclude = MODEL_TESTS + [
            "*_hardware_test.py",
            "effective_transformer_test.py",
        ],
    ),
    exhaustive = "some",
    deps = [
        ":layers",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/ops",
        "//ipu_tensorflow_addons/testing",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
        "//ipu_tensorflow_addons/testing:marks",
        "//ipu_tensorflow_addons/testing:properties",
        "//ipu_tensorflow_addons/testing:reference",
    ],
)

ipu_py_test(
    name = "effective_transformer_test",
    size = "medium",
    exhaustive = "some",
    deps = [
        ":layers",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
        "//ipu_tensorflow_addons/testing:marks",
        "//ipu_tensorflow_addons/testing:properties",
        "//ipu_tensorflow_addons/testing:reference",
    ],
)

# Run by //ipu_tensorflow_addons:on_model_test.
ipu_py_test_files(
    name = "model_tests",
    srcs = MODEL_TESTS,
    deps = [
        ":layers",
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:reference",
    ],
)

[
    ipu_py_test(
        name = "layers_{}_ipus_test".format(ipus),
        srcs = ["layers_hardware_test.py"],
        ipus = ipus,
        deps = [
            ":layers",
            "//ipu_tensorflow_addons/testing:arrays",
            "//ipu_tensorflow_addons/testing:device",
            "//ipu_tensorflow_addons/testing:placement",
            "//ipu_tensorflow_addons/testing:reference",
        ],
    )
    for ipus in IPU_COUNTS
]

ipu_package()
