load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//visibility:public"])

# It imports the checks only on demand, so the runner has it without them.
ipu_py_library(name = "__init__")

ipu_py_library(
    name = "testing",
    srcs = [],
    deps = [
        ":__init__",
        ":gradients",
        ":serialization",
    ],
)

ipu_py_library(name = "arrays")

ipu_py_library(
    name = "bazel_session",
    deps = [
        ":placement",
        ":selection",
        ":supervisor",
    ],
)

ipu_py_library(
    name = "behaviour",
    deps = [
        ":subject",
        "//ipu_tensorflow_addons/compat:models",
    ],
)

ipu_py_library(
    name = "device",
    deps = [":placement"],
)

ipu_py_library(name = "differences")

ipu_py_library(
    name = "gradients",
    deps = [
        ":differences",
        ":subject",
        "//ipu_tensorflow_addons/compat:models",
    ],
)

ipu_py_test(
    name = "gradients_test",
    size = "medium",
    deps = [
        ":arrays",
        ":properties",
        ":testing",
        "//conformance:planted",
    ],
)

ipu_py_library(
    name = "ipu_use",
    deps = [
        ":reservation",
        "//ipu_tensorflow_addons/sdk:flags",
        "//ipu_tensorflow_addons/sdk:hardware",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_library(
    name = "marks",
    deps = ["//ipu_tensorflow_addons/sdk:stack"],
)

ipu_py_library(
    name = "placement",
    deps = [
        "//ipu_tensorflow_addons/sdk:flags",
        "//ipu_tensorflow_addons/sdk:hardware",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_library(
    name = "plugin",
    deps = [
        ":placement",
        "//ipu_tensorflow_addons/ipu_model",
        "//ipu_tensorflow_addons/sdk:flags",
    ],
)

ipu_py_library(name = "properties")

ipu_py_library(
    name = "reservation",
    deps = [
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/pod:locks",
        "//ipu_tensorflow_addons/sdk:hardware",
    ],
)

ipu_py_test(
    name = "reservation_test",
    size = "small",
    deps = [
        ":reservation",
        "//ipu_tensorflow_addons/pod:locks",
        "//ipu_tensorflow_addons/sdk:hardware",
    ],
)

ipu_py_library(name = "live_output")

ipu_py_library(
    name = "runner",
    deps = [
        ":__init__",
        ":bazel_session",
        ":ipu_use",
        ":live_output",
        ":placement",
        ":plugin",
        ":supervisor",
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/_support:isolation",
        "//ipu_tensorflow_addons/sdk:flags",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_test(
    name = "runner_test",
    size = "medium",
    deps = [
        ":marks",
        ":runner",
        "//tools/configure:mock_sdk",
    ],
)

ipu_py_library(name = "selection")

ipu_py_test(
    name = "selection_test",
    size = "small",
    deps = [
        ":properties",
        ":selection",
    ],
)

ipu_py_library(
    name = "serialization",
    deps = [
        ":behaviour",
        ":subject",
        "//ipu_tensorflow_addons/_support:isolation",
        "//ipu_tensorflow_addons/compat:models",
    ],
)

ipu_py_test(
    name = "serialization_test",
    size = "medium",
    deps = [
        ":arrays",
        ":serialization",
        ":testing",
        "//conformance:users_layers",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras/optimizers",
    ],
)

ipu_py_library(
    name = "subject",
    deps = ["//ipu_tensorflow_addons/compat:models"],
)

ipu_py_library(
    name = "supervisor",
    deps = ["//ipu_tensorflow_addons/_support:isolation"],
)

ipu_package(subpackages = ["reference"])
