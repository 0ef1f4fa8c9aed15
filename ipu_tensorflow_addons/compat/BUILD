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
    name = "id_inputs",
    deps = [
        ":compat",
        ":keras_internals",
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
    name = "keras_internals",
    deps = [":compat"],
)

ipu_py_library(
    name = "layer",
    deps = [
        ":compat",
        ":serialization",
        "//ipu_tensorflow_addons/compat/saving:late_keras2",
    ],
)

ipu_py_library(
    name = "masks",
    deps = [
        ":compat",
        ":keras_internals",
        ":models",
    ],
)

ipu_py_library(
    name = "models",
    deps = [
        ":compat",
        "//ipu_tensorflow_addons/compat/saving:late_keras2",
    ],
)

ipu_py_library(
    name = "patching",
    deps = [":keras_internals"],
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
    deps = ["//ipu_tensorflow_addons/compat/saving:late_keras2"],
)

ipu_py_library(
    name = "stages",
    deps = [
        ":keras_internals",
        ":masks",
    ],
)

ipu_py_library(name = "tf_internals")

ipu_py_library(
    name = "v1",
    deps = [":compat"],
)

ipu_package(subpackages = [
    "optimizers",
    "saving",
])
