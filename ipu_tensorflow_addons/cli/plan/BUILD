load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//ipu_tensorflow_addons:__subpackages__"])

ipu_py_library(
    name = "plan",
    srcs = ["__init__.py"],
)

ipu_py_library(
    name = "model_files",
    deps = ["//ipu_tensorflow_addons/_support:limits"],
)

ipu_py_library(
    name = "safe_configs",
    deps = [
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/compat:keras_internals",
        "//ipu_tensorflow_addons/compat:pure_functions",
        "//ipu_tensorflow_addons/planning:checks",
    ],
)

ipu_py_library(
    name = "safe_graphs",
    deps = [
        ":safe_configs",
        "//ipu_tensorflow_addons/_support:limits",
        "//ipu_tensorflow_addons/compat:keras_internals",
        "//ipu_tensorflow_addons/compat:pure_functions",
    ],
)

ipu_py_library(
    name = "saved_models",
    deps = [
        ":model_files",
        ":safe_configs",
        ":safe_graphs",
        "//ipu_tensorflow_addons/_support:limits",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/compat:keras_internals",
        "//ipu_tensorflow_addons/compat/saving:late_keras2",
        "//ipu_tensorflow_addons/ipu_model/keras2:op_layers",
        "//ipu_tensorflow_addons/ipu_model/keras2:saving",
        "//ipu_tensorflow_addons/keras",
        "//ipu_tensorflow_addons/planning:checks",
        "//ipu_tensorflow_addons/planning/estimation:profiles",
    ],
)

ipu_py_test(
    name = "saved_models_test",
    size = "medium",
    deps = [
        ":model_files",
        ":safe_configs",
        ":saved_models",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/compat:models",
        "//ipu_tensorflow_addons/compat:pure_functions",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/planning/estimation:profiles",
    ],
)

ipu_py_library(
    name = "subcommand",
    deps = [
        ":saved_models",
        "//ipu_tensorflow_addons/_support:isolation",
        "//ipu_tensorflow_addons/_support:limits",
        "//ipu_tensorflow_addons/cli:common",
        "//ipu_tensorflow_addons/planning:checks",
        "//ipu_tensorflow_addons/planning:formats",
        "//ipu_tensorflow_addons/planning:ipus",
        "//ipu_tensorflow_addons/planning:misfits",
        "//ipu_tensorflow_addons/planning:picture",
        "//ipu_tensorflow_addons/planning:report",
    ],
)

ipu_py_test(
    name = "subcommand_test",
    size = "medium",
    deps = [
        "//ipu_tensorflow_addons:__main__",
        "//ipu_tensorflow_addons:base",
    ],
)

ipu_package()
