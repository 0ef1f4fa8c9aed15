load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_test")

ipu_py_test(
    name = "bazel_test",
    size = "medium",
    data = [
        "bazel",
        "//tools/toolbox",
    ],
    tensorflow = False,
)

ipu_package(subpackages = [
    "configure",
    "evaluate",
    "patches",
    "rules",
    "sweep",
    "toolbox",
    "wheel",
])
