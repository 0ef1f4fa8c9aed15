load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

package(default_visibility = [
    "//conformance:__pkg__",
    "//ipu_tensorflow_addons:__subpackages__",
])

ipu_py_library(
    name = "base",
    deps = [
        ":on_keras2",
        ":on_keras3",
        ":weight_decay",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/compat/saving:optimizer_files",
        "//ipu_tensorflow_addons/compat/saving:optimizer_loss_scale",
        "//ipu_tensorflow_addons/compat/saving:optimizer_slots",
        "//ipu_tensorflow_addons/compat/saving:optimizer_stores",
    ],
)

ipu_py_library(
    name = "optimizers",
    srcs = ["__init__.py"],
)

ipu_py_library(
    name = "hyperparameters",
    deps = ["//ipu_tensorflow_addons/compat:serialization"],
)

ipu_py_library(
    name = "on_keras2",
    deps = [
        "//ipu_tensorflow_addons/compat/saving:optimizer_slots",
        "//ipu_tensorflow_addons/compat/saving:optimizer_state",
        "//ipu_tensorflow_addons/compat/saving:optimizer_stores",
    ],
)

ipu_py_library(
    name = "on_keras3",
    deps = [
        ":update_step",
        ":weight_decay",
        "//ipu_tensorflow_addons/compat:models",
        "//ipu_tensorflow_addons/compat/saving:optimizer_slots",
        "//ipu_tensorflow_addons/compat/saving:optimizer_state",
        "//ipu_tensorflow_addons/compat/saving:optimizer_stores",
    ],
)

ipu_py_library(
    name = "update_step",
    deps = [
        ":hyperparameters",
        "//ipu_tensorflow_addons/compat:models",
    ],
)

ipu_py_library(
    name = "weight_decay",
)

ipu_package()
