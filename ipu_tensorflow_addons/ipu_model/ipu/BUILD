load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = [
    "//conformance:__pkg__",
    "//ipu_tensorflow_addons:__subpackages__",
])

ipu_py_library(
    name = "ipu",
    srcs = ["__init__.py"],
)

ipu_py_library(
    name = "config",
    deps = [
        ":options",
        "//ipu_tensorflow_addons/ipu_model/runtime:attachment",
        "//ipu_tensorflow_addons/ipu_model/runtime:system",
        "//ipu_tensorflow_addons/sdk:flags",
    ],
)

ipu_py_test(
    name = "config_test",
    size = "medium",
    deps = ["//conformance:fixtures"],
)

ipu_py_library(
    name = "ipu_infeed_queue",
    deps = [
        ":ipu_strategy",
        "//ipu_tensorflow_addons/ipu_model:patching",
    ],
)

ipu_py_library(
    name = "ipu_outfeed_queue",
    deps = ["//ipu_tensorflow_addons/ipu_model/runtime:system"],
)

ipu_py_library(
    name = "ipu_strategy",
    deps = [
        "//ipu_tensorflow_addons/ipu_model:patching",
        "//ipu_tensorflow_addons/ipu_model/ipu/ops:cross_replica_ops",
        "//ipu_tensorflow_addons/ipu_model/runtime:replicas",
        "//ipu_tensorflow_addons/ipu_model/runtime:system",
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

ipu_py_library(name = "loops")

ipu_py_library(
    name = "optimizers",
    deps = ["//ipu_tensorflow_addons/ipu_model/ipu/ops:cross_replica_ops"],
)

ipu_py_library(name = "options")

ipu_py_library(
    name = "scopes",
    deps = [
        "//ipu_tensorflow_addons/ipu_model/runtime:placement",
        "//ipu_tensorflow_addons/ipu_model/runtime:replicas",
        "//ipu_tensorflow_addons/ipu_model/runtime:system",
    ],
)

ipu_py_library(
    name = "single_process",
    deps = ["//ipu_tensorflow_addons/ipu_model:unmodelled"],
)

ipu_py_library(
    name = "test_utils",
    deps = [
        ":options",
        "//ipu_tensorflow_addons/ipu_model:unmodelled",
        "//ipu_tensorflow_addons/sdk:flags",
    ],
)

ipu_py_library(
    name = "utils",
    deps = [
        ":config",
        "//ipu_tensorflow_addons/ipu_model/runtime:system",
    ],
)

ipu_package(subpackages = ["ops"])
