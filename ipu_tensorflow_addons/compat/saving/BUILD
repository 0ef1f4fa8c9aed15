load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

package(default_visibility = [
    "//conformance:__pkg__",
    "//ipu_tensorflow_addons:__subpackages__",
])

ipu_py_library(
    name = "saving",
    srcs = ["__init__.py"],
)

ipu_py_library(
    name = "h5_order",
    deps = [
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/compat:keras_internals",
    ],
)

ipu_py_library(
    name = "late_keras2",
    deps = ["//ipu_tensorflow_addons/compat"],
)

ipu_py_library(
    name = "legacy_h5",
    deps = ["//ipu_tensorflow_addons/compat"],
)

ipu_py_library(
    name = "optimizer_files",
    deps = [
        ":optimizer_loss_scale",
        ":optimizer_patching",
        ":optimizer_state",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/compat:keras_internals",
    ],
)

ipu_py_library(
    name = "optimizer_loss_scale",
    deps = [
        ":optimizer_patching",
        ":optimizer_state",
        "//ipu_tensorflow_addons/compat",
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
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/compat:models",
    ],
)

ipu_py_library(
    name = "optimizer_stores",
    deps = [
        ":late_keras2",
        ":optimizer_loss_scale",
        ":optimizer_patching",
        ":optimizer_state",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/compat:keras_internals",
    ],
)

ipu_package()
