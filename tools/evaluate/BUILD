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
        "//ipu_tensorflow_addons/sdk:limits",
        "//tools/configure:interpreter",
        "//tools/toolbox:command",
    ],
)

ipu_py_test(
    name = "evaluate_test",
    size = "medium",
    deps = [
        ":cells",
        ":main",
        "//tools/configure:mock_sdk",
    ],
)

ipu_py_library(
    name = "job",
    deps = [
        "//tools/toolbox:command",
        "//tools/wheel:build_pip_package",
    ],
)

ipu_py_library(
    name = "limited",
    deps = ["//tools/toolbox:processes"],
)

ipu_py_library(
    name = "main",
    deps = [
        ":cells",
        ":job",
        ":limited",
        ":options",
        ":report",
        "//tools/reporting:writing",
        "//tools/toolbox:command",
    ],
)

ipu_py_library(
    name = "options",
    deps = ["//tools/toolbox:command"],
)

ipu_py_library(
    name = "report",
    data = ["index.html.jinja"],
    deps = [
        ":cells",
        "//tools/reporting:writing",
        "//tools/toolbox:command",
    ],
)

ipu_package()
