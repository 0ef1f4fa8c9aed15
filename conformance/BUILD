load("//tools/rules:defs.bzl", "IPU_COUNTS", "NEEDS_BUILT_IN_MODEL", "ipu_package", "ipu_py_library", "ipu_py_test", "ipu_py_test_files")

package(default_visibility = ["//:__subpackages__"])

# The files that import conformance.fixtures, which installs the built-in model.
MODEL_TESTS = [
    "contexts_test.py",
    "pipeline_masks_test.py",
    "planning_test.py",
]

# The manual names these, to check a new layer with.
TABLE_TESTS = [
    "back_ends_test.py",
    "config_test.py",
    "layers_test.py",
    "saving_test.py",
]

KERNEL_TESTS = [
    "native_test.py",
    "derivatives_test.py",
]

ipu_py_library(
    name = "fixtures",
    target_compatible_with = NEEDS_BUILT_IN_MODEL,
    visibility = ["//visibility:public"],
    deps = [
        "//ipu_tensorflow_addons/ipu_model",
        "//ipu_tensorflow_addons/testing:marks",
    ],
)

exports_files(["fixtures.py"])

ipu_py_library(
    name = "case",
    deps = [
        "//ipu_tensorflow_addons:_typing",
        "//ipu_tensorflow_addons/testing:arrays",
    ],
)

ipu_py_library(
    name = "derivatives",
    deps = [
        ":case",
        "//ipu_tensorflow_addons:_typing",
        "//ipu_tensorflow_addons/testing:arrays",
    ],
)

ipu_py_library(
    name = "masked_models",
    deps = [
        "//ipu_tensorflow_addons:_typing",
        "//ipu_tensorflow_addons/keras/layers",
    ],
)

ipu_py_library(name = "planted")

ipu_py_library(
    name = "suites",
    deps = ["//ipu_tensorflow_addons/testing:marks"],
)

ipu_py_library(
    name = "table",
    deps = [
        ":case",
        ":users_optimizer",
        "//ipu_tensorflow_addons:_typing",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
        "//ipu_tensorflow_addons/testing:reference",
        "//ipu_tensorflow_addons/v1",
    ],
)

ipu_py_library(name = "users_layers")

ipu_py_library(
    name = "users_optimizer",
    deps = ["//ipu_tensorflow_addons/keras/optimizers"],
)

ipu_py_test(
    name = "back_ends_test",
    size = "medium",
    exhaustive = "some",
    deps = [
        ":fixtures",
        ":suites",
        ":table",
        "//ipu_tensorflow_addons/backends",
    ],
)

ipu_py_test(
    name = "config_test",
    size = "medium",
    deps = [
        ":table",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/v1",
    ],
)

ipu_py_test(
    name = "layers_test",
    size = "large",
    exhaustive = "some",
    deps = [
        ":case",
        ":suites",
        ":table",
        "//ipu_tensorflow_addons/testing",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
        "//ipu_tensorflow_addons/testing:marks",
    ],
)

ipu_py_test(
    name = "saving_test",
    size = "large",
    exhaustive = "some",
    deps = [
        ":suites",
        ":table",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/testing",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:marks",
    ],
)

ipu_py_test(
    name = "kernels_test",
    size = "large",
    srcs = KERNEL_TESTS,
    exhaustive = "some",
    deps = [
        ":case",
        ":derivatives",
        ":suites",
        ":table",
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/backends",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/testing",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:marks",
        "//ipu_tensorflow_addons/testing:reference",
    ],
)

# All the other files.
ipu_py_test(
    name = "conformance_test",
    size = "large",
    srcs = glob(
        ["*_test.py"],
        exclude = ["*_hardware_test.py"] + KERNEL_TESTS + MODEL_TESTS + TABLE_TESTS,
    ),
    exhaustive = "some",
    deps = [
        ":case",
        ":masked_models",
        ":suites",
        ":table",
        ":users_optimizer",
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras/experimental",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/planning",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
        "//ipu_tensorflow_addons/testing:marks",
        "//ipu_tensorflow_addons/testing:placement",
        "//ipu_tensorflow_addons/testing:reference",
    ],
)

# Run by //ipu_tensorflow_addons:on_model_test.
ipu_py_test_files(
    name = "model_tests",
    srcs = MODEL_TESTS,
    deps = [
        ":fixtures",
        ":masked_models",
        "//ipu_tensorflow_addons/backends",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras/experimental",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:marks",
    ],
)

[
    ipu_py_test(
        name = "replicas_{}_ipus_test".format(ipus),
        srcs = ["replicas_hardware_test.py"],
        ipus = ipus,
        deps = [
            "//ipu_tensorflow_addons/keras/layers",
            "//ipu_tensorflow_addons/keras/optimizers",
            "//ipu_tensorflow_addons/testing:arrays",
            "//ipu_tensorflow_addons/testing:device",
            "//ipu_tensorflow_addons/testing:placement",
        ],
    )
    for ipus in IPU_COUNTS
]

[
    ipu_py_test(
        name = "pipeline_{}_ipus_test".format(ipus),
        srcs = ["pipeline_hardware_test.py"],
        ipus = ipus,
        deps = [
            "//ipu_tensorflow_addons/keras/layers",
            "//ipu_tensorflow_addons/keras/optimizers",
            "//ipu_tensorflow_addons/testing:arrays",
            "//ipu_tensorflow_addons/testing:device",
            "//ipu_tensorflow_addons/testing:placement",
        ],
    )
    for ipus in IPU_COUNTS[1:]
]

ipu_package()
