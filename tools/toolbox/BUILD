load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "toolbox",
    srcs = [],
    data = [
        "cache.sh",
        "requirements.txt",
        "run",
    ],
)

ipu_py_library(name = "command")

ipu_py_library(
    name = "conda",
    deps = [
        ":command",
        ":files",
    ],
)

ipu_py_library(
    name = "files",
    deps = [":command"],
)

ipu_py_test(
    name = "files_test",
    size = "small",
    deps = [
        ":command",
        ":files",
    ],
)

ipu_py_library(
    name = "install_bazel",
    deps = [
        ":command",
        ":conda",
    ],
)

ipu_py_library(name = "processes")

ipu_package()
