load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

ipu_py_library(
    name = "writing",
    data = ["page.html.jinja"],
    visibility = [
        "//benchmarks/speed:__pkg__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//tools/toolbox:command",
        "//tools/toolbox:files",
    ],
)

ipu_package()
