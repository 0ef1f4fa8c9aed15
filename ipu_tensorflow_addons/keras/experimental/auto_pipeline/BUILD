load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "auto_pipeline",
    srcs = ["__init__.py"],
    deps = ["//ipu_tensorflow_addons/keras/experimental"],
)

ipu_py_test(
    name = "auto_pipeline_test",
    size = "medium",
    deps = [
        "//ipu_tensorflow_addons/keras/experimental/auto_pipeline/prediction:max_throughput",
        "//ipu_tensorflow_addons/keras/experimental/auto_pipeline/prediction:partition",
        "//ipu_tensorflow_addons/keras/experimental/auto_pipeline/prediction:partition_evaluate",
        "//ipu_tensorflow_addons/keras/experimental/auto_pipeline/utils:keras_utils",
        "//ipu_tensorflow_addons/keras/experimental/auto_pipeline/utils:pva_utils",
        "//ipu_tensorflow_addons/keras/experimental/auto_pipeline/utils:types",
        "//ipu_tensorflow_addons/keras/experimental/auto_pipeline/utils:types_utils",
    ],
)

ipu_package(subpackages = [
    "prediction",
    "utils",
])
