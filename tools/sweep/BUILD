load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_binary", "ipu_py_library", "ipu_py_test")
load("//tools/rules:python.bzl", "python_probe")

ipu_py_binary(
    name = "sweep",
    srcs = ["main.py"],
    data = [":record_clients"],
    deps = [":main"],
)

ipu_py_library(
    name = "main",
    deps = [
        ":bazel",
        ":durations",
        ":ipus",
        ":options",
        ":origin",
        ":progress",
        ":report",
        ":results",
        ":schedule",
        ":survey",
        ":targets",
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/_support:command",
        "//ipu_tensorflow_addons/sdk:stack",
        "//tools/reporting:writing",
    ],
)

ipu_py_library(
    name = "targets",
    deps = [
        ":bazel",
        "//ipu_tensorflow_addons/_support:command",
        "//tools/rules:scan",
    ],
)

ipu_py_test(
    name = "main_test",
    size = "medium",
    deps = [
        ":announce",
        ":main",
    ],
)

ipu_py_library(
    name = "announce",
    deps = [
        ":options",
        ":report",
        "//ipu_tensorflow_addons/_support:command",
        "//tools/reporting:writing",
    ],
)

ipu_py_library(
    name = "bazel",
    deps = [
        "//ipu_tensorflow_addons/_support:command",
        "//ipu_tensorflow_addons/_support:processes",
    ],
)

ipu_py_test(
    name = "bazel_test",
    size = "small",
    deps = [
        ":bazel",
        ":progress",
    ],
)

ipu_py_library(name = "clients")

python_probe(
    name = "record_clients",
    srcs = ["clients.py"],
)

ipu_py_library(
    name = "durations",
    deps = [
        "//ipu_tensorflow_addons/_support:command",
        "//ipu_tensorflow_addons/_support:files",
    ],
)

ipu_py_library(
    name = "ipus",
    deps = [
        ":survey",
        "//ipu_tensorflow_addons/_support:command",
        "//ipu_tensorflow_addons/sdk:flags",
        "//ipu_tensorflow_addons/sdk:hardware",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_library(
    name = "options",
    deps = ["//ipu_tensorflow_addons/_support:command"],
)

ipu_py_library(
    name = "origin",
    deps = [
        ":clients",
        "//ipu_tensorflow_addons/_support:command",
    ],
)

ipu_py_test(
    name = "origin_test",
    size = "small",
    deps = [
        ":clients",
        ":origin",
        "//ipu_tensorflow_addons/_support:command",
    ],
)

ipu_py_library(
    name = "progress",
    deps = [
        ":ipus",
        ":report",
        ":results",
        "//ipu_tensorflow_addons/pod:locks",
        "//tools/reporting:writing",
    ],
)

ipu_py_library(
    name = "report",
    data = ["index.html.jinja"],
    deps = [
        ":results",
        "//tools/reporting:writing",
    ],
)

ipu_py_test(
    name = "report_test",
    size = "small",
    deps = [
        ":report",
        ":results",
    ],
)

ipu_py_library(
    name = "results",
    deps = [
        ":bazel",
        "//ipu_tensorflow_addons/testing:reservation",
        "//tools/reporting:writing",
    ],
)

ipu_py_library(
    name = "schedule",
    deps = [
        ":ipus",
        ":survey",
        "//ipu_tensorflow_addons/pod:packing",
        "//ipu_tensorflow_addons/testing:reservation",
    ],
)

ipu_py_test(
    name = "schedule_test",
    size = "small",
    deps = [
        ":durations",
        ":ipus",
        ":schedule",
        ":survey",
        "//ipu_tensorflow_addons/_support:command",
        "//ipu_tensorflow_addons/pod:packing",
        "//ipu_tensorflow_addons/sdk:hardware",
        "//ipu_tensorflow_addons/testing:properties",
        "//ipu_tensorflow_addons/testing:reservation",
    ],
)

ipu_py_library(
    name = "survey",
    deps = [
        ":bazel",
        "//ipu_tensorflow_addons/_support:command",
    ],
)

ipu_package()
