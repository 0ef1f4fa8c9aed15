load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//ipu_tensorflow_addons:__subpackages__"])

ipu_py_library(
    name = "cli",
    srcs = ["__init__.py"],
)

ipu_py_library(name = "common")

ipu_py_library(
    name = "doctor",
    deps = [
        ":common",
        "//ipu_tensorflow_addons/doctor:examination",
    ],
)

ipu_py_test(
    name = "doctor_test",
    size = "medium",
    deps = [
        "//ipu_tensorflow_addons:__main__",
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_library(
    name = "goldens",
    deps = [
        ":common",
        "//ipu_tensorflow_addons/goldens:catalogue",
        "//ipu_tensorflow_addons/goldens:files",
        "//ipu_tensorflow_addons/goldens:sets",
        "//ipu_tensorflow_addons/testing:isolation",
    ],
)

ipu_py_test(
    name = "goldens_test",
    size = "medium",
    deps = [
        "//ipu_tensorflow_addons:__main__",
        "//ipu_tensorflow_addons:base",
    ],
)

ipu_py_library(
    name = "main",
    deps = [
        ":common",
        ":doctor",
        ":goldens",
        ":plan",
        ":run",
        "//ipu_tensorflow_addons:base",
    ],
)

ipu_py_library(
    name = "model_files",
    deps = ["//ipu_tensorflow_addons:_limits"],
)

ipu_py_library(
    name = "plan",
    deps = [
        ":common",
        ":saved_models",
        "//ipu_tensorflow_addons:_limits",
        "//ipu_tensorflow_addons/planning:checks",
        "//ipu_tensorflow_addons/planning:formats",
        "//ipu_tensorflow_addons/planning:ipus",
        "//ipu_tensorflow_addons/planning:misfits",
        "//ipu_tensorflow_addons/planning:picture",
        "//ipu_tensorflow_addons/planning:report",
        "//ipu_tensorflow_addons/testing:isolation",
    ],
)

ipu_py_test(
    name = "plan_test",
    size = "medium",
    deps = [
        "//ipu_tensorflow_addons:__main__",
        "//ipu_tensorflow_addons:base",
    ],
)

ipu_py_library(
    name = "run",
    deps = [
        ":common",
        "//ipu_tensorflow_addons/ipu_model",
        "//ipu_tensorflow_addons/sdk:flags",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_test(
    name = "run_test",
    size = "medium",
    deps = [
        "//ipu_tensorflow_addons:__main__",
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/keras",
        "//ipu_tensorflow_addons/testing:marks",
    ],
)

ipu_py_library(
    name = "safe_configs",
    deps = [
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/compat:internals",
        "//ipu_tensorflow_addons/compat:pure_functions",
        "//ipu_tensorflow_addons/planning:checks",
    ],
)

ipu_py_library(
    name = "safe_graphs",
    deps = [
        ":safe_configs",
        "//ipu_tensorflow_addons:_limits",
        "//ipu_tensorflow_addons/compat:internals",
        "//ipu_tensorflow_addons/compat:pure_functions",
    ],
)

ipu_py_library(
    name = "saved_models",
    deps = [
        ":model_files",
        ":safe_configs",
        ":safe_graphs",
        "//ipu_tensorflow_addons:_limits",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/compat:internals",
        "//ipu_tensorflow_addons/compat:late_keras2",
        "//ipu_tensorflow_addons/estimation:profiles",
        "//ipu_tensorflow_addons/ipu_model:keras2_op_layers",
        "//ipu_tensorflow_addons/ipu_model:keras2_saving",
        "//ipu_tensorflow_addons/keras",
        "//ipu_tensorflow_addons/planning:checks",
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
        "//ipu_tensorflow_addons/estimation:profiles",
        "//ipu_tensorflow_addons/keras/layers",
    ],
)

ipu_package()
