load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_binary")

ipu_py_binary(
    name = "build_pip_package",
    srcs = ["//tools/wheel:build_pip_package"],
    toolbox = True,
    deps = ["//tools/wheel:build_pip_package"],
)

ipu_package()
