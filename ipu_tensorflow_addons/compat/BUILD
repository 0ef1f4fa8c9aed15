load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = [
    "//conformance:__subpackages__",
    "//ipu_tensorflow_addons:__subpackages__",
])

ipu_py_library(
    name = "compat",
    srcs = ["__init__.py"],
    deps = [
        ":importing",
        "//ipu_tensorflow_addons:base",
    ],
)

ipu_py_library(
    name = "bidirectional",
    deps = [":compat"],
)

ipu_py_library(
    name = "dtypes",
)

ipu_py_library(
    name = "h5_order",
    deps = [
        ":compat",
        ":internals",
    ],
)

ipu_py_library(
    name = "id_inputs",
    deps = [
        ":compat",
        ":internals",
    ],
)

ipu_py_library(
    name = "importing",
    deps = ["//ipu_tensorflow_addons/sdk:stack"],
)

ipu_py_test(
    name = "importing_test",
    size = "medium",
    data = ["//ipu_tensorflow_addons:all_modules"],
    deps = [
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_library(
    name = "internals",
    deps = [":compat"],
)

ipu_py_library(
    name = "keras2_optimizer",
    deps = [
        ":late_keras2",
        ":optimizer_slots",
        ":optimizer_state",
        ":optimizer_stores",
    ],
)

ipu_py_library(
    name = "keras3_decay",
)

ipu_py_library(
    name = "keras3_hypers",
    deps = [
        ":compat",
        ":serialization",
    ],
)

ipu_py_library(
    name = "keras3_optimizer",
    deps = [
        ":compat",
        ":keras3_decay",
        ":keras3_hypers",
        ":keras3_step",
        ":models",
        ":optimizer_slots",
        ":optimizer_state",
        ":optimizer_stores",
    ],
)

ipu_py_library(
    name = "keras3_step",
    deps = [
        ":keras3_hypers",
        ":models",
    ],
)

ipu_py_library(
    name = "late_keras2",
    deps = [":compat"],
)

ipu_py_library(
    name = "layer",
    deps = [
        ":compat",
        ":late_keras2",
        ":serialization",
    ],
)

ipu_py_library(
    name = "legacy_h5",
    deps = [":compat"],
)

ipu_py_library(
    name = "masks",
    deps = [
        ":compat",
        ":internals",
        ":models",
    ],
)

ipu_py_library(
    name = "models",
    deps = [
        ":compat",
        ":late_keras2",
    ],
)

ipu_py_library(
    name = "optimizer",
    deps = [
        ":compat",
        ":keras2_optimizer",
        ":keras3_decay",
        ":keras3_optimizer",
        ":optimizer_files",
        ":optimizer_loss_scale",
        ":optimizer_slots",
        ":optimizer_stores",
    ],
)

ipu_py_library(
    name = "optimizer_files",
    deps = [
        ":compat",
        ":internals",
        ":optimizer_loss_scale",
        ":optimizer_patching",
        ":optimizer_state",
    ],
)

ipu_py_library(
    name = "optimizer_loss_scale",
    deps = [
        ":compat",
        ":optimizer_patching",
        ":optimizer_state",
    ],
)

ipu_py_library(
    name = "optimizer_patching",
)

ipu_py_library(
    name = "optimizer_slots",
    deps = [":optimizer_patching"],
)

ipu_py_library(
    name = "optimizer_state",
    deps = [
        ":compat",
        ":models",
    ],
)

ipu_py_library(
    name = "optimizer_stores",
    deps = [
        ":compat",
        ":internals",
        ":late_keras2",
        ":optimizer_loss_scale",
        ":optimizer_patching",
        ":optimizer_state",
    ],
)

ipu_py_library(
    name = "pure_functions",
)

ipu_py_library(
    name = "seeds",
    deps = [":compat"],
)

ipu_py_library(
    name = "serialization",
    deps = [":late_keras2"],
)

ipu_py_library(
    name = "stages",
    deps = [
        ":internals",
        ":masks",
    ],
)

ipu_py_library(
    name = "v1",
    deps = [":compat"],
)

ipu_package()
