load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "ipu_model",
    srcs = ["__init__.py"],
    deps = [
        ":installation",
        ":system",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_library(
    name = "attachment",
    deps = [
        "//ipu_tensorflow_addons/sdk:flags",
        "//ipu_tensorflow_addons/sdk:hardware",
        "//ipu_tensorflow_addons/sdk:pod",
    ],
)

ipu_py_test(
    name = "attachment_test",
    size = "medium",
    deps = [
        ":system",
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/sdk:hardware",
        "//ipu_tensorflow_addons/sdk:pod",
    ],
)

ipu_py_library(
    name = "config",
    deps = [
        ":attachment",
        ":options",
        ":system",
        "//ipu_tensorflow_addons/sdk:flags",
    ],
)

ipu_py_test(
    name = "config_test",
    size = "medium",
    deps = ["//conformance:fixtures"],
)

ipu_py_library(
    name = "installation",
    deps = [
        ":config",
        ":ipu_infeed_queue",
        ":ipu_outfeed_queue",
        ":ipu_strategy",
        ":keras2_idioms",
        ":loops",
        ":moved_names",
        ":optimizers",
        ":patching",
        ":placement",
        ":scopes",
        ":single_process",
        ":system",
        ":test_utils",
        ":unmodelled",
        ":utils",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/ipu_model/keras:extensions",
        "//ipu_tensorflow_addons/ipu_model/ops:array_ops",
        "//ipu_tensorflow_addons/ipu_model/ops:cross_replica_ops",
        "//ipu_tensorflow_addons/ipu_model/ops:f8_ops",
        "//ipu_tensorflow_addons/ipu_model/ops:gen_popnn_ops",
        "//ipu_tensorflow_addons/ipu_model/ops:nn_ops",
        "//ipu_tensorflow_addons/ipu_model/ops:pipelining_ops",
    ],
)

ipu_py_library(
    name = "ipu_infeed_queue",
    deps = [
        ":ipu_strategy",
        ":patching",
    ],
)

ipu_py_library(
    name = "ipu_outfeed_queue",
    deps = [":system"],
)

ipu_py_library(
    name = "ipu_strategy",
    deps = [
        ":patching",
        ":replicas",
        ":system",
        "//ipu_tensorflow_addons/ipu_model/ops:cross_replica_ops",
    ],
)

ipu_py_test(
    name = "ipu_strategy_test",
    size = "medium",
    deps = [
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/testing:arrays",
    ],
)

ipu_py_library(
    name = "keras2_checkpoints",
    deps = [
        ":keras2_layers",
        ":keras2_tracking",
        ":patching",
        "//ipu_tensorflow_addons/compat:optimizer_slots",
    ],
)

ipu_py_test(
    name = "keras2_checkpoints_test",
    size = "medium",
    deps = [
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/compat",
    ],
)

ipu_py_library(
    name = "keras2_hooks",
    deps = [
        ":patching",
        "//ipu_tensorflow_addons/compat:keras3_decay",
        "//ipu_tensorflow_addons/compat:keras3_optimizer",
        "//ipu_tensorflow_addons/keras/optimizers:ipu_optimizer_base",
    ],
)

ipu_py_test(
    name = "keras2_hooks_test",
    size = "medium",
    deps = [
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/compat",
    ],
)

ipu_py_library(
    name = "keras2_idioms",
    deps = [
        ":keras2_hooks",
        ":keras2_layers",
        ":keras2_metrics",
        ":keras2_op_layers",
        ":keras2_optimizers",
        ":keras2_saving",
        ":moved_names",
        ":patching",
        ":replicas",
        "//ipu_tensorflow_addons/compat:internals",
        "//ipu_tensorflow_addons/compat:v1",
    ],
)

ipu_py_test(
    name = "keras2_idioms_test",
    size = "medium",
    deps = [
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/compat",
    ],
)

ipu_py_library(
    name = "keras2_layers",
    deps = [":patching"],
)

ipu_py_test(
    name = "keras2_layers_test",
    size = "medium",
    deps = ["//conformance:fixtures"],
)

ipu_py_library(
    name = "keras2_metrics",
    deps = [":patching"],
)

ipu_py_test(
    name = "keras2_metrics_test",
    size = "medium",
    deps = [
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/compat",
    ],
)

ipu_py_library(
    name = "keras2_op_layers",
    deps = [
        "//ipu_tensorflow_addons/compat:internals",
        "//ipu_tensorflow_addons/compat:pure_functions",
    ],
)

ipu_py_test(
    name = "keras2_op_layers_test",
    size = "medium",
    deps = [
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/compat",
    ],
)

ipu_py_library(
    name = "keras2_optimizers",
    deps = [
        ":keras2_resuming",
        ":patching",
        "//ipu_tensorflow_addons/compat:keras3_optimizer",
        "//ipu_tensorflow_addons/compat:keras3_step",
        "//ipu_tensorflow_addons/keras/optimizers:ipu_optimizer_base",
    ],
)

ipu_py_library(
    name = "keras2_resuming",
    deps = [
        ":patching",
        "//ipu_tensorflow_addons/compat:optimizer_files",
        "//ipu_tensorflow_addons/compat:optimizer_loss_scale",
        "//ipu_tensorflow_addons/compat:optimizer_state",
    ],
)

ipu_py_test(
    name = "keras2_resuming_test",
    size = "medium",
    deps = [
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/testing:arrays",
    ],
)

ipu_py_library(
    name = "keras2_saving",
    deps = [
        ":keras2_checkpoints",
        ":moved_names",
        ":patching",
        "//ipu_tensorflow_addons/compat:internals",
    ],
)

ipu_py_test(
    name = "keras2_saving_test",
    size = "medium",
    deps = [
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/compat",
    ],
)

ipu_py_library(
    name = "keras2_tracking",
    deps = [
        ":patching",
        "//ipu_tensorflow_addons/compat:internals",
    ],
)

ipu_py_library(name = "lockstep")

ipu_py_library(name = "loops")

ipu_py_library(
    name = "moved_names",
    deps = [
        ":patching",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/compat:internals",
    ],
)

ipu_py_library(
    name = "optimizers",
    deps = ["//ipu_tensorflow_addons/ipu_model/ops:cross_replica_ops"],
)

ipu_py_library(name = "options")

ipu_py_library(name = "patching")

ipu_py_library(
    name = "placement",
    deps = [":patching"],
)

ipu_py_library(
    name = "replicas",
    deps = [
        ":lockstep",
        ":system",
    ],
)

ipu_py_library(
    name = "scopes",
    deps = [
        ":placement",
        ":replicas",
        ":system",
    ],
)

ipu_py_library(
    name = "single_process",
    deps = [":unmodelled"],
)

ipu_py_library(
    name = "system",
    deps = [":placement"],
)

ipu_py_library(
    name = "test_utils",
    deps = [
        ":options",
        ":unmodelled",
        "//ipu_tensorflow_addons/sdk:flags",
    ],
)

ipu_py_library(
    name = "unmodelled",
    deps = [":patching"],
)

ipu_py_library(
    name = "utils",
    deps = [
        ":config",
        ":system",
    ],
)

ipu_package(subpackages = [
    "keras",
    "ops",
])
