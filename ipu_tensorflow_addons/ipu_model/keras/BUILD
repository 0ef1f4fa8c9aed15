load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = [
    "//conformance:__pkg__",
    "//ipu_tensorflow_addons:__subpackages__",
])

ipu_py_library(
    name = "keras",
    srcs = ["__init__.py"],
)

ipu_py_library(
    name = "assignments",
    deps = [
        ":layer_calls",
        ":settings",
        "//ipu_tensorflow_addons/compat:keras_internals",
    ],
)

ipu_py_test(
    name = "assignments_test",
    size = "medium",
    deps = ["//conformance:fixtures"],
)

ipu_py_library(
    name = "extensions",
    deps = [
        ":assignments",
        ":feeds",
        ":layer_calls",
        ":plans",
        ":settings",
        ":training",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/compat:keras_internals",
        "//ipu_tensorflow_addons/ipu_model:patching",
        "//ipu_tensorflow_addons/ipu_model:unmodelled",
        "//ipu_tensorflow_addons/ipu_model/ipu:ipu_strategy",
        "//ipu_tensorflow_addons/ipu_model/ipu:optimizers",
        "//ipu_tensorflow_addons/keras/optimizers:ipu_optimizer_base",
    ],
)

ipu_py_library(
    name = "feeds",
    deps = ["//ipu_tensorflow_addons/ipu_model/ipu:ipu_infeed_queue"],
)

ipu_py_library(
    name = "layer_calls",
    deps = [
        "//ipu_tensorflow_addons/compat:keras_internals",
        "//ipu_tensorflow_addons/ipu_model:patching",
        "//ipu_tensorflow_addons/ipu_model/ipu:ipu_strategy",
        "//ipu_tensorflow_addons/ipu_model/runtime:replicas",
    ],
)

ipu_py_library(
    name = "plans",
    deps = [
        ":assignments",
        ":layer_calls",
        ":settings",
        "//ipu_tensorflow_addons/compat:keras_internals",
        "//ipu_tensorflow_addons/compat:stages",
        "//ipu_tensorflow_addons/ipu_model:patching",
        "//ipu_tensorflow_addons/ipu_model/ipu:optimizers",
        "//ipu_tensorflow_addons/ipu_model/ipu/ops:pipelining_ops",
        "//ipu_tensorflow_addons/ipu_model/runtime:system",
    ],
)

ipu_py_library(
    name = "programs",
    deps = [
        ":plans",
        "//ipu_tensorflow_addons/compat:stages",
        "//ipu_tensorflow_addons/ipu_model/ipu:ipu_strategy",
        "//ipu_tensorflow_addons/ipu_model/ipu:optimizers",
        "//ipu_tensorflow_addons/ipu_model/runtime:replicas",
        "//ipu_tensorflow_addons/ipu_model/runtime:system",
    ],
)

ipu_py_library(
    name = "settings",
    deps = [
        "//ipu_tensorflow_addons/ipu_model/ipu:ipu_strategy",
        "//ipu_tensorflow_addons/ipu_model/ipu:optimizers",
    ],
)

ipu_py_library(
    name = "training",
    deps = [
        ":feeds",
        ":plans",
        ":programs",
    ],
)

ipu_py_test(
    name = "training_test",
    size = "medium",
    deps = [
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:properties",
    ],
)

ipu_package()
