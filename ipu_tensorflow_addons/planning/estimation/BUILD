load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = [
    "//conformance:__pkg__",
    "//ipu_tensorflow_addons:__subpackages__",
])

ipu_py_library(
    name = "estimation",
    srcs = ["__init__.py"],
)

ipu_py_library(
    name = "inputs",
    deps = [
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/compat:keras_internals",
        "//ipu_tensorflow_addons/planning:checks",
    ],
)

ipu_py_library(
    name = "layer_types",
)

ipu_py_library(
    name = "operations",
    deps = [
        ":products",
        ":tracing",
        "//ipu_tensorflow_addons/planning:ipus",
    ],
)

ipu_py_library(
    name = "products",
)

ipu_py_library(
    name = "profiles",
    deps = [
        ":inputs",
        ":layer_types",
        ":operations",
        ":tracing",
        "//ipu_tensorflow_addons/compat:masks",
        "//ipu_tensorflow_addons/compat:models",
        "//ipu_tensorflow_addons/planning:formats",
        "//ipu_tensorflow_addons/planning:ipus",
    ],
)

ipu_py_test(
    name = "profiles_test",
    size = "medium",
    deps = [
        ":profiles",
        "//ipu_tensorflow_addons/compat",
    ],
)

ipu_py_library(
    name = "tracing",
    deps = ["//ipu_tensorflow_addons/compat:keras_internals"],
)

ipu_package()
