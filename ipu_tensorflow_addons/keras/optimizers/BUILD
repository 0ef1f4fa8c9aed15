load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "optimizers",
    srcs = ["__init__.py"],
    deps = [
        ":adam_optimizer",
        ":ipu_optimizer_base",
        ":lamb_optimizer",
        ":sgd_optimizer",
    ],
)

ipu_py_library(
    name = "adam_optimizer",
    deps = [
        ":moments",
        "//ipu_tensorflow_addons/compat:serialization",
        "//ipu_tensorflow_addons/compat/optimizers:base",
        "//ipu_tensorflow_addons/ops:update_rules",
        "//ipu_tensorflow_addons/ops:updates",
    ],
)

ipu_py_test(
    name = "adam_optimizer_test",
    size = "medium",
    deps = [
        ":adam_optimizer",
        "//ipu_tensorflow_addons/compat/optimizers:base",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:properties",
        "//ipu_tensorflow_addons/testing/reference:optimizers",
    ],
)

ipu_py_library(
    name = "ipu_optimizer_base",
    deps = [
        "//ipu_tensorflow_addons/compat:serialization",
        "//ipu_tensorflow_addons/compat/optimizers:base",
        "//ipu_tensorflow_addons/ops:checks",
        "//ipu_tensorflow_addons/ops:hints",
        "//ipu_tensorflow_addons/ops:update_rules",
        "//ipu_tensorflow_addons/ops:update_slots",
        "//ipu_tensorflow_addons/ops:updates",
    ],
)

ipu_py_test(
    name = "ipu_optimizer_base_test",
    size = "medium",
    deps = [
        ":adam_optimizer",
        ":ipu_optimizer_base",
        ":sgd_optimizer",
    ],
)

ipu_py_library(
    name = "lamb_optimizer",
    deps = [
        ":moments",
        "//ipu_tensorflow_addons/compat:serialization",
        "//ipu_tensorflow_addons/compat/optimizers:base",
        "//ipu_tensorflow_addons/ops:checks",
        "//ipu_tensorflow_addons/ops:update_rules",
    ],
)

ipu_py_test(
    name = "lamb_optimizer_test",
    size = "medium",
    deps = [
        ":lamb_optimizer",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing/reference:optimizers",
    ],
)

ipu_py_library(
    name = "moments",
    deps = [
        ":ipu_optimizer_base",
        "//ipu_tensorflow_addons/ops:checks",
        "//ipu_tensorflow_addons/ops:update_rules",
    ],
)

ipu_py_library(
    name = "sgd_optimizer",
    deps = [
        ":ipu_optimizer_base",
        "//ipu_tensorflow_addons/compat:serialization",
        "//ipu_tensorflow_addons/compat/optimizers:base",
        "//ipu_tensorflow_addons/ops:update_rules",
    ],
)

ipu_py_test(
    name = "sgd_optimizer_test",
    size = "medium",
    deps = [
        ":sgd_optimizer",
        "//ipu_tensorflow_addons/compat/optimizers:base",
        "//ipu_tensorflow_addons/testing:arrays",
    ],
)

ipu_package()
