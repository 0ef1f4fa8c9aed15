load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

ipu_py_library(
    name = "writing",
    data = ["page.html.jinja"],
    visibility = [
        "//benchmarks/speed:__pkg__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//ipu_tensorflow_addons/_support:command",
        "//ipu_tensorflow_addons/_support:files",
    ],
)

ipu_package()
