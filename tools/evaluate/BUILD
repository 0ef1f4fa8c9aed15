load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_binary", "ipu_py_library", "ipu_py_test")

ipu_py_binary(
    name = "evaluate",
    srcs = [":main"],
    toolbox = True,
    deps = [":main"],
)

ipu_py_library(
    name = "cells",
    deps = [
        ":job",
        ":limited",
        ":options",
        "//ipu_tensorflow_addons/_support:command",
        "//ipu_tensorflow_addons/sdk:limits",
        "//tools/configure:interpreter",
    ],
)

ipu_py_test(
    name = "evaluate_test",
    size = "medium",
    deps = [
        ":cells",
        ":main",
        ":report",
        "//tools/configure:mock_sdk",
    ],
)

ipu_py_library(
    name = "job",
    deps = [
        "//ipu_tensorflow_addons/_support:command",
        "//tools/wheel:build_pip_package",
    ],
)

ipu_py_library(
    name = "limited",
    deps = ["//ipu_tensorflow_addons/_support:processes"],
)

ipu_py_library(
    name = "main",
    deps = [
        ":cells",
        ":job",
        ":limited",
        ":options",
        ":report",
        "//ipu_tensorflow_addons/_support:command",
        "//tools/reporting:writing",
    ],
)

ipu_py_library(
    name = "options",
    deps = ["//ipu_tensorflow_addons/_support:command"],
)

ipu_py_library(
    name = "report",
    data = ["index.html.jinja"],
    deps = [
        ":cells",
        "//ipu_tensorflow_addons/_support:command",
        "//tools/reporting:writing",
    ],
)

ipu_package()
