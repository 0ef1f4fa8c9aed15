load("//tools/rules:defs.bzl", "IPU_COUNTS", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//visibility:public"])

[
    ipu_py_test(
        name = "layers_{}_ipus_test".format(ipus),
        srcs = ["layers_hardware_test.py"],
        ipus = ipus,
        deps = [
            ":layers",
            "//ipu_tensorflow_addons/testing:arrays",
            "//ipu_tensorflow_addons/testing:device",
            "//ipu_tensorflow_addons/testing/reference:normalization",
            "//ipu_tensorflow_addons/testing/reference:recurrent",
        ],
    )
    for ipus in IPU_COUNTS
]

ipu_py_library(
    name = "layers",
    srcs = ["__init__.py"],
    deps = [
        ":assume_equal_across_replicas",
        ":ctc",
        ":dense",
        ":dropout",
        ":effective_transformer",
        ":embedding_lookup",
        ":f8_convert",
        ":normalization",
        ":recomputation",
        ":rnn",
    ],
)

ipu_py_library(
    name = "assume_equal_across_replicas",
    deps = [
        ":pipelines",
        "//ipu_tensorflow_addons/compat:layer",
        "//ipu_tensorflow_addons/compat:serialization",
        "//ipu_tensorflow_addons/ops:hints",
    ],
)

ipu_py_test(
    name = "assume_equal_across_replicas_test",
    size = "medium",
    deps = [
        ":assume_equal_across_replicas",
        "//ipu_tensorflow_addons/testing:device",
    ],
)

ipu_py_library(
    name = "attention_inputs",
    deps = [
        "//ipu_tensorflow_addons/compat:layer",
        "//ipu_tensorflow_addons/ops:attention",
        "//ipu_tensorflow_addons/ops:checks",
        "//ipu_tensorflow_addons/ops:packing",
    ],
)

ipu_py_library(
    name = "ctc",
    deps = [
        ":pipelines",
        "//ipu_tensorflow_addons/compat:serialization",
        "//ipu_tensorflow_addons/ops:checks",
        "//ipu_tensorflow_addons/ops:ctc",
    ],
)

ipu_py_test(
    name = "ctc_test",
    size = "medium",
    deps = [
        ":ctc",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
        "//ipu_tensorflow_addons/testing:properties",
        "//ipu_tensorflow_addons/testing/reference:ctc",
    ],
)

ipu_py_library(
    name = "dense",
    deps = [
        ":pipelines",
        "//ipu_tensorflow_addons/compat:dtypes",
        "//ipu_tensorflow_addons/compat:layer",
        "//ipu_tensorflow_addons/compat:serialization",
        "//ipu_tensorflow_addons/compat/saving:h5_order",
        "//ipu_tensorflow_addons/ops:checks",
        "//ipu_tensorflow_addons/ops:f8_ops",
        "//ipu_tensorflow_addons/ops:linear",
    ],
)

ipu_py_test(
    name = "dense_test",
    size = "medium",
    deps = [
        ":dense",
        ":f8_convert",
        "//ipu_tensorflow_addons/ops:f8_ops",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
        "//ipu_tensorflow_addons/testing/reference:f8",
    ],
)

ipu_py_library(
    name = "dropout",
    deps = [
        ":pipelines",
        "//ipu_tensorflow_addons/compat:seeds",
        "//ipu_tensorflow_addons/compat:serialization",
        "//ipu_tensorflow_addons/ops:dropout",
    ],
)

ipu_py_test(
    name = "dropout_test",
    size = "medium",
    deps = [
        ":dropout",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
        "//ipu_tensorflow_addons/testing:properties",
    ],
)

ipu_py_library(
    name = "effective_transformer",
    deps = [
        ":attention_inputs",
        ":dense",
        ":dropout",
        ":normalization",
        ":pipelines",
        "//ipu_tensorflow_addons/compat:dtypes",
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
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
        "//ipu_tensorflow_addons/testing:properties",
        "//ipu_tensorflow_addons/testing/reference:attention",
    ],
)

ipu_py_library(
    name = "embedding_lookup",
    deps = [
        ":ipu_layer",
        "//ipu_tensorflow_addons/compat:dtypes",
        "//ipu_tensorflow_addons/compat:id_inputs",
        "//ipu_tensorflow_addons/compat:layer",
        "//ipu_tensorflow_addons/compat:serialization",
        "//ipu_tensorflow_addons/ops:checks",
        "//ipu_tensorflow_addons/ops:linear",
    ],
)

ipu_py_test(
    name = "embedding_lookup_test",
    size = "medium",
    deps = [
        ":embedding_lookup",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
    ],
)

ipu_py_test(
    name = "encoder_block_test",
    size = "medium",
    deps = [
        ":effective_transformer",
        "//ipu_tensorflow_addons/testing",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
        "//ipu_tensorflow_addons/testing:properties",
        "//ipu_tensorflow_addons/testing/reference:attention",
    ],
)

ipu_py_library(
    name = "f8_convert",
    deps = [
        ":pipelines",
        "//ipu_tensorflow_addons/compat:serialization",
        "//ipu_tensorflow_addons/ops:f8_ops",
    ],
)

ipu_py_test(
    name = "f8_convert_test",
    size = "medium",
    deps = [
        ":f8_convert",
        "//ipu_tensorflow_addons/ops:f8_ops",
        "//ipu_tensorflow_addons/testing:device",
        "//ipu_tensorflow_addons/testing:properties",
        "//ipu_tensorflow_addons/testing/reference:f8",
    ],
)

ipu_py_library(
    name = "ipu_layer",
    deps = [":pipelines"],
)

ipu_py_library(
    name = "normalization",
    deps = [
        ":ipu_layer",
        "//ipu_tensorflow_addons/compat:layer",
        "//ipu_tensorflow_addons/compat:serialization",
        "//ipu_tensorflow_addons/compat/saving:legacy_h5",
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

ipu_py_test(
    name = "on_ipu_test",
    size = "medium",
    deps = [
        ":layers",
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing/reference:ctc",
        "//ipu_tensorflow_addons/testing/reference:f8",
    ],
)

ipu_py_library(
    name = "pipelines",
    deps = [
        "//ipu_tensorflow_addons/compat:layer",
        "//ipu_tensorflow_addons/compat:stages",
        "//ipu_tensorflow_addons/ops:hints",
    ],
)

ipu_py_library(
    name = "recomputation",
    deps = [
        ":pipelines",
        "//ipu_tensorflow_addons/compat:layer",
        "//ipu_tensorflow_addons/compat:serialization",
        "//ipu_tensorflow_addons/ops:hints",
    ],
)

ipu_py_test(
    name = "recomputation_test",
    size = "medium",
    deps = [
        ":recomputation",
        "//ipu_tensorflow_addons/testing:device",
    ],
)

ipu_py_library(
    name = "rnn",
    deps = [
        ":rnn_base",
        "//ipu_tensorflow_addons/compat:serialization",
        "//ipu_tensorflow_addons/ops:recurrent",
    ],
)

ipu_py_library(
    name = "rnn_base",
    deps = [
        ":ipu_layer",
        "//ipu_tensorflow_addons/compat:bidirectional",
        "//ipu_tensorflow_addons/compat:layer",
        "//ipu_tensorflow_addons/compat:seeds",
        "//ipu_tensorflow_addons/compat:serialization",
        "//ipu_tensorflow_addons/ops:checks",
        "//ipu_tensorflow_addons/ops:dropout",
        "//ipu_tensorflow_addons/ops:recurrent",
    ],
)

ipu_py_test(
    name = "rnn_test",
    size = "medium",
    deps = [
        ":rnn",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:device",
        "//ipu_tensorflow_addons/testing:properties",
        "//ipu_tensorflow_addons/testing/reference:recurrent",
    ],
)

ipu_package()
