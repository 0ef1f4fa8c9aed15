load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//ipu_tensorflow_addons:__subpackages__"])

ipu_py_library(
    name = "ops",
    srcs = ["__init__.py"],
)

ipu_py_library(
    name = "array_ops",
    deps = [
        ":guards",
        "//ipu_tensorflow_addons/backends/portable:dropout",
        "//ipu_tensorflow_addons/backends/portable:embedding",
        "//ipu_tensorflow_addons/backends/portable:tensors",
        "//ipu_tensorflow_addons/ops:dropout",
        "//ipu_tensorflow_addons/ops:linear",
    ],
)

ipu_py_library(
    name = "cross_replica_ops",
    deps = [
        "//ipu_tensorflow_addons/ipu_model/runtime:lockstep",
        "//ipu_tensorflow_addons/ipu_model/runtime:system",
    ],
)

ipu_py_library(
    name = "f8_ops",
    deps = [
        "//ipu_tensorflow_addons/backends/portable:f8",
        "//ipu_tensorflow_addons/backends/portable:tensors",
        "//ipu_tensorflow_addons/ops:f8_ops",
    ],
)

ipu_py_library(
    name = "gen_popnn_ops",
    deps = [
        ":guards",
        "//ipu_tensorflow_addons/backends:cells",
        "//ipu_tensorflow_addons/backends/portable:normalization",
        "//ipu_tensorflow_addons/backends/portable:recurrent",
    ],
)

ipu_py_library(
    name = "guards",
    deps = [
        "//ipu_tensorflow_addons/ipu_model/runtime:placement",
        "//ipu_tensorflow_addons/ipu_model/runtime:system",
    ],
)

ipu_py_library(
    name = "nn_ops",
    deps = [
        ":guards",
        "//ipu_tensorflow_addons/backends/portable:ctc_loss",
        "//ipu_tensorflow_addons/backends/portable:ctc_search",
        "//ipu_tensorflow_addons/backends/portable:recurrent",
    ],
)

ipu_py_test(
    name = "ops_test",
    size = "medium",
    deps = [
        ":gen_popnn_ops",
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/keras/layers:rnn",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing/reference:normalization",
    ],
)

ipu_py_library(
    name = "pipelining_ops",
    deps = [
        ":array_ops",
        "//ipu_tensorflow_addons/ipu_model:unmodelled",
    ],
)

ipu_package()
