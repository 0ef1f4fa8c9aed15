load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_binary", "ipu_py_library")
load(":sphinx.bzl", "sphinx_html")

sphinx_html(
    name = "docs",
    srcs = glob([
        "*.inc",
        "*.md",
        "*.png",
        "*.rst",
    ]) + ["conf.py"],
)

ipu_py_binary(
    name = "build_html",
    deps = [
        "//ipu_tensorflow_addons:all_modules",  # The reference imports them.
    ],
)

ipu_py_library(
    name = "conf",
    deps = ["//ipu_tensorflow_addons:base"],
)

exports_files([
    "ipu_names.md",
    "patches.md",
])

ipu_package()
