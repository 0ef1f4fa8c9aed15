load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")
load("//tools/rules:python.bzl", "python_probe")

ipu_py_library(
    name = "bazelrc",
    deps = [
        "//ipu_tensorflow_addons/_support:command",
        "//ipu_tensorflow_addons/_support:files",
    ],
)

ipu_py_test(
    name = "bazelrc_test",
    size = "small",
    deps = [
        ":bazelrc",
        "//ipu_tensorflow_addons/_support:command",
    ],
)

ipu_py_test(
    name = "configure_test",
    size = "medium",
    deps = [
        ":main",
        ":mock_sdk",
    ],
)

ipu_py_library(name = "digest")

ipu_py_test(
    name = "digest_test",
    size = "small",
    deps = [":digest"],
)

python_probe(
    name = "environment_digest",
    testonly = True,  # Or else Bazel 9 hides --test_env from it.
    srcs = ["digest.py"],
    visibility = ["//visibility:public"],
)

ipu_py_library(
    name = "environment",
    deps = [
        ":installer",
        ":interpreter",
        ":recipe",
        "//ipu_tensorflow_addons/_support:command",
        "//ipu_tensorflow_addons/_support:files",
    ],
)

ipu_py_library(
    name = "installer",
    deps = [
        ":recipe",
        "//ipu_tensorflow_addons/_support:command",
    ],
)

ipu_py_library(
    name = "interpreter",
    visibility = ["//tools/evaluate:__pkg__"],
    deps = [
        "//ipu_tensorflow_addons/_support:command",
        "//tools/toolbox:conda",
    ],
)

ipu_py_library(
    name = "main",
    deps = [
        ":bazelrc",
        ":environment",
        ":options",
        ":recipe",
        "//ipu_tensorflow_addons/_support:command",
    ],
)

ipu_py_library(
    name = "matching",
    deps = [
        ":interpreter",
        ":poplar",
        ":wheels",
        "//ipu_tensorflow_addons/_support:command",
        "//ipu_tensorflow_addons/sdk:limits",
    ],
)

ipu_py_library(
    name = "mock_sdk",
    visibility = [
        "//ipu_tensorflow_addons/testing:__pkg__",
        "//tools/evaluate:__pkg__",
    ],
)

ipu_py_library(
    name = "options",
    deps = ["//ipu_tensorflow_addons/_support:command"],
)

ipu_py_library(
    name = "poplar",
    deps = [
        "//ipu_tensorflow_addons/_support:command",
        "//ipu_tensorflow_addons/sdk:limits",
    ],
)

ipu_py_library(
    name = "recipe",
    data = [
        "stacks/current.txt",
        "stacks/tests.in",
        "stacks/tf2.6.txt",
    ],
    deps = [
        ":interpreter",
        ":matching",
        ":poplar",
        ":wheels",
        "//ipu_tensorflow_addons/_support:command",
    ],
)

ipu_py_test(
    name = "recipe_test",
    size = "small",
    deps = [
        ":interpreter",
        ":matching",
        ":mock_sdk",
        ":recipe",
        "//ipu_tensorflow_addons/_support:command",
    ],
)

ipu_py_library(
    name = "wheels",
    deps = ["//ipu_tensorflow_addons/_support:command"],
)

ipu_package()
