load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = [
    "//benchmarks:__pkg__",
    "//conformance:__pkg__",
    "//ipu_tensorflow_addons:__subpackages__",
])

ipu_py_library(
    name = "planning",
    srcs = ["__init__.py"],
)

ipu_py_library(
    name = "checks",
    deps = [
        ":formats",
        ":ipus",
        "//ipu_tensorflow_addons/_support:limits",
    ],
)

ipu_py_test(
    name = "checks_test",
    size = "small",
    deps = [
        ":checks",
        ":ipus",
    ],
)

ipu_py_library(
    name = "costs",
    deps = [
        ":checks",
        ":formats",
    ],
)

ipu_py_library(
    name = "formats",
)

ipu_py_library(
    name = "ipus",
    deps = [
        ":formats",
    ],
)

ipu_py_library(
    name = "misfits",
    deps = [
        ":costs",
        ":formats",
    ],
)

ipu_py_library(
    name = "picture",
    deps = [
        ":formats",
        ":report",
    ],
)

ipu_py_library(
    name = "report",
    deps = [
        ":costs",
        ":formats",
        ":search",
    ],
)

ipu_py_library(
    name = "search",
    deps = [
        ":costs",
        ":formats",
        ":misfits",
    ],
)

ipu_py_test(
    name = "search_test",
    size = "small",
    deps = [
        ":checks",
        ":costs",
        ":misfits",
        ":search",
        "//ipu_tensorflow_addons/testing:properties",
    ],
)

ipu_package(subpackages = ["estimation"])
