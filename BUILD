load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

ipu_py_library(name = "conftest")

filegroup(
    name = "project_files",
    srcs = [
        "LICENSE.txt",
        "README.md",
        "pyproject.toml",
        "setup.py",
    ],
    visibility = ["//tools/wheel:__pkg__"],
)

ipu_package(subpackages = [
    "benchmarks",
    "conformance",
    "docs",
    "examples",
    "tools",
])
