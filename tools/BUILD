load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

ipu_py_test(
    name = "bazel_test",
    size = "medium",
    data = [
        "bazel",
        "//tools/toolbox",
    ],
    tensorflow = False,
)

ipu_py_library(
    name = "names_page",
    deps = ["//ipu_tensorflow_addons/ipu_model"],
)

ipu_py_test(
    name = "names_page_test",
    size = "small",
    data = ["//docs:ipu_names.md"],
    deps = [":names_page"],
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
