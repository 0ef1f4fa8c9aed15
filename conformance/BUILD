load("//tools/rules:defs.bzl", "IPU_COUNTS", "NEEDS_BUILT_IN_MODEL", "ipu_package", "ipu_py_library", "ipu_py_test")

ipu_py_test(
    name = "arguments_test",
    size = "medium",
    deps = [
        ":case",
        ":table",
        "//ipu_tensorflow_addons/testing:arrays",
    ],
)

ipu_py_test(
    name = "back_ends_test",
    size = "medium",
    deps = [
        ":fixtures",
        ":table",
        "//ipu_tensorflow_addons/backends/poplar:device",
    ],
)

ipu_py_library(
    name = "case",
    deps = ["//ipu_tensorflow_addons/testing:arrays"],
)

ipu_py_test(
    name = "compiled_test",
    size = "large",
    deps = [
        ":case",
        ":derivatives",
        ":table",
        "//ipu_tensorflow_addons/backends/portable:compilation",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/testing",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing/reference:optimizers",
    ],
)

ipu_py_test(
    name = "config_test",
    size = "medium",
    deps = [
        ":table",
        "//ipu_tensorflow_addons/compat:serialization",
        "//ipu_tensorflow_addons/keras",
        "//ipu_tensorflow_addons/v1",
    ],
)

ipu_py_test(
    name = "contexts_test",
    size = "medium",
    deps = [
        ":fixtures",
        "//ipu_tensorflow_addons/backends/poplar:device",
        "//ipu_tensorflow_addons/backends/poplar:hints",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/compat:models",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
    ],
)

ipu_py_library(
    name = "derivatives",
    deps = [
        ":case",
        "//ipu_tensorflow_addons/testing:arrays",
    ],
)

ipu_py_test(
    name = "derivatives_test",
    size = "large",
    deps = [
        ":case",
        ":derivatives",
        ":table",
    ],
)

ipu_py_test(
    name = "estimates_test",
    size = "medium",
    deps = [
        ":masked_models",
        ":table",
        "//ipu_tensorflow_addons/compat:masks",
        "//ipu_tensorflow_addons/keras/experimental/auto_pipeline/prediction:partition",
        "//ipu_tensorflow_addons/planning:report",
    ],
)

ipu_py_library(
    name = "fixtures",
    target_compatible_with = NEEDS_BUILT_IN_MODEL,
    visibility = ["//visibility:public"],
    deps = [
        "//ipu_tensorflow_addons/ipu_model",
        "//ipu_tensorflow_addons/testing:marks",
    ],
)

ipu_py_test(
    name = "inference_test",
    size = "large",
    deps = [
        ":case",
        ":table",
        "//ipu_tensorflow_addons/compat",
    ],
)

ipu_py_test(
    name = "layers_test",
    size = "large",
    deps = [
        ":case",
        ":table",
        "//ipu_tensorflow_addons/testing",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
    ],
)

ipu_py_library(
    name = "masked_models",
    deps = ["//ipu_tensorflow_addons/keras/layers"],
)

ipu_py_test(
    name = "optimizer_calls_test",
    size = "medium",
    deps = [
        ":table",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/compat/optimizers:base",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/testing:device",
        "//ipu_tensorflow_addons/testing:placement",
    ],
)

ipu_py_test(
    name = "optimizer_files_test",
    size = "large",
    deps = [
        ":table",
        ":users_optimizer",
        "//ipu_tensorflow_addons/_support:isolation",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/compat/saving:late_keras2",
        "//ipu_tensorflow_addons/compat/saving:optimizer_slots",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/testing:arrays",
    ],
)

ipu_py_test(
    name = "optimizer_precision_test",
    size = "large",
    deps = [
        ":table",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing/reference:optimizers",
    ],
)

ipu_py_test(
    name = "optimizer_settings_test",
    size = "medium",
    deps = [
        ":table",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/compat/optimizers:base",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/testing:arrays",
    ],
)

ipu_py_test(
    name = "optimizers_test",
    size = "medium",
    deps = [
        ":table",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
    ],
)

ipu_py_test(
    name = "padding_test",
    size = "large",
    deps = [
        ":case",
        ":table",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
    ],
)

ipu_py_test(
    name = "pipeline_masks_test",
    size = "medium",
    deps = [
        ":fixtures",
        ":masked_models",
        "//ipu_tensorflow_addons/compat:masks",
        "//ipu_tensorflow_addons/compat:stages",
        "//ipu_tensorflow_addons/keras/experimental/auto_pipeline/prediction:partition",
        "//ipu_tensorflow_addons/keras/layers",
    ],
)

ipu_py_test(
    name = "planning_test",
    size = "medium",
    deps = [
        ":fixtures",
        ":table",
        "//ipu_tensorflow_addons/keras/experimental/auto_pipeline/prediction:partition",
        "//ipu_tensorflow_addons/keras/experimental/auto_pipeline/utils:keras_utils",
        "//ipu_tensorflow_addons/keras/experimental/auto_pipeline/utils:profiler",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/testing:arrays",
    ],
)

ipu_py_library(
    name = "planted",
    visibility = [
        "//benchmarks:__pkg__",
        "//ipu_tensorflow_addons:__subpackages__",
    ],
)

ipu_py_test(
    name = "resuming_test",
    size = "medium",
    deps = [
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/testing:arrays",
    ],
)

ipu_py_test(
    name = "saving_test",
    size = "large",
    deps = [
        ":table",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:behaviour",
        "//ipu_tensorflow_addons/testing:serialization",
    ],
)

ipu_py_test(
    name = "sdk_masks_test",
    size = "medium",
    deps = [":masked_models"],
)

ipu_py_library(
    name = "table",
    deps = [
        ":case",
        ":users_optimizer",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
        "//ipu_tensorflow_addons/testing/reference:attention",
        "//ipu_tensorflow_addons/testing/reference:ctc",
        "//ipu_tensorflow_addons/testing/reference:f8",
        "//ipu_tensorflow_addons/testing/reference:normalization",
        "//ipu_tensorflow_addons/testing/reference:optimizers",
        "//ipu_tensorflow_addons/testing/reference:recurrent",
        "//ipu_tensorflow_addons/v1/layers",
    ],
)

ipu_py_test(
    name = "tensorflow1_test",
    size = "medium",
    deps = [
        ":case",
        ":table",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/testing:arrays",
    ],
)

ipu_py_library(
    name = "users_layers",
    visibility = ["//ipu_tensorflow_addons:__subpackages__"],
)

ipu_py_library(
    name = "users_optimizer",
    deps = ["//ipu_tensorflow_addons/keras/optimizers"],
)

[
    ipu_py_test(
        name = "{}_{}_ipus_test".format(subject, ipus),
        srcs = [subject + "_hardware_test.py"],
        ipus = ipus,
        deps = [
            "//ipu_tensorflow_addons/keras",
            "//ipu_tensorflow_addons/testing:arrays",
            "//ipu_tensorflow_addons/testing:device",
        ],
    )
    for subject, counts in [
        ("replicas", IPU_COUNTS),
        (
            "pipeline",
            IPU_COUNTS[1:],
        ),
    ]
    for ipus in counts
]

ipu_package()
