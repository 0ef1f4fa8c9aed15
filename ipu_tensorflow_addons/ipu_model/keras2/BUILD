load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = [
    "//conformance:__pkg__",
    "//ipu_tensorflow_addons:__subpackages__",
])

ipu_py_library(
    name = "keras2",
    srcs = ["__init__.py"],
)

ipu_py_library(
    name = "checkpoints",
    deps = [
        ":layers",
        ":tracking",
        "//ipu_tensorflow_addons/compat/saving:optimizer_slots",
        "//ipu_tensorflow_addons/ipu_model:patching",
    ],
)

ipu_py_test(
    name = "checkpoints_test",
    size = "medium",
    deps = [
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/compat",
    ],
)

ipu_py_library(
    name = "hooks",
    deps = [
        "//ipu_tensorflow_addons/compat/optimizers:on_keras3",
        "//ipu_tensorflow_addons/compat/optimizers:weight_decay",
        "//ipu_tensorflow_addons/ipu_model:patching",
        "//ipu_tensorflow_addons/keras/optimizers:ipu_optimizer_base",
    ],
)

ipu_py_test(
    name = "hooks_test",
    size = "medium",
    deps = [
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/compat",
    ],
)

ipu_py_library(
    name = "idioms",
    deps = [
        ":hooks",
        ":layers",
        ":metrics",
        ":moved_names",
        ":op_layers",
        ":optimizers",
        ":saving",
        "//ipu_tensorflow_addons/compat:keras_internals",
        "//ipu_tensorflow_addons/compat:v1",
        "//ipu_tensorflow_addons/ipu_model:patching",
        "//ipu_tensorflow_addons/ipu_model/runtime:replicas",
    ],
)

ipu_py_test(
    name = "idioms_test",
    size = "medium",
    deps = [
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/compat",
    ],
)

ipu_py_library(
    name = "layers",
    deps = ["//ipu_tensorflow_addons/ipu_model:patching"],
)

ipu_py_test(
    name = "layers_test",
    size = "medium",
    deps = ["//conformance:fixtures"],
)

ipu_py_library(
    name = "metrics",
    deps = ["//ipu_tensorflow_addons/ipu_model:patching"],
)

ipu_py_test(
    name = "metrics_test",
    size = "medium",
    deps = [
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/compat",
    ],
)

ipu_py_library(
    name = "moved_names",
    deps = [
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/compat:keras_internals",
        "//ipu_tensorflow_addons/ipu_model:patching",
    ],
)

ipu_py_library(
    name = "op_layers",
    deps = [
        "//ipu_tensorflow_addons/compat:keras_internals",
        "//ipu_tensorflow_addons/compat:pure_functions",
    ],
)

ipu_py_test(
    name = "op_layers_test",
    size = "medium",
    deps = [
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/compat",
    ],
)

ipu_py_library(
    name = "optimizers",
    deps = [
        ":resuming",
        "//ipu_tensorflow_addons/compat/optimizers:on_keras3",
        "//ipu_tensorflow_addons/compat/optimizers:update_step",
        "//ipu_tensorflow_addons/ipu_model:patching",
        "//ipu_tensorflow_addons/keras/optimizers:ipu_optimizer_base",
    ],
)

ipu_py_library(
    name = "resuming",
    deps = [
        "//ipu_tensorflow_addons/compat/saving:optimizer_files",
        "//ipu_tensorflow_addons/compat/saving:optimizer_loss_scale",
        "//ipu_tensorflow_addons/compat/saving:optimizer_state",
        "//ipu_tensorflow_addons/ipu_model:patching",
    ],
)

ipu_py_test(
    name = "resuming_test",
    size = "medium",
    deps = [
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/testing:arrays",
    ],
)

ipu_py_library(
    name = "saving",
    deps = [
        ":checkpoints",
        ":moved_names",
        "//ipu_tensorflow_addons/compat:keras_internals",
        "//ipu_tensorflow_addons/ipu_model:patching",
    ],
)

ipu_py_test(
    name = "saving_test",
    size = "medium",
    deps = [
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/compat",
    ],
)

ipu_py_library(
    name = "tracking",
    deps = [
        "//ipu_tensorflow_addons/compat:keras_internals",
        "//ipu_tensorflow_addons/ipu_model:patching",
    ],
)

ipu_package()
