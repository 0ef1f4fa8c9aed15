load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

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

ipu_py_library(
    name = "conda",
    deps = ["//ipu_tensorflow_addons/_support"],
)

ipu_py_library(
    name = "install_bazel",
    deps = [
        ":conda",
        "//ipu_tensorflow_addons/_support",
    ],
)

ipu_py_library(name = "cache")

ipu_py_library(
    name = "project",
    data = ["//:pyproject.toml"],
)

ipu_package()
