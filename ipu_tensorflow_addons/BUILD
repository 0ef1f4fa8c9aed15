load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "base",
    srcs = [
        "__init__.py",
        "_version.py",
    ],
    data = ["py.typed"],
    deps = [
        "//ipu_tensorflow_addons/_support:limits",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_library(
    name = "__main__",
    deps = ["//ipu_tensorflow_addons/cli:main"],
)

ipu_py_library(name = "_typing")

ipu_py_test(
    name = "doctest_test",
    size = "medium",
    deps = [":all_modules"],
)

ipu_py_test(
    name = "imports_test",
    size = "small",
    data = [":all_modules"],
    deps = [":base"],
)

ipu_package(
    other_tests = ["//:all_tests"],
    subpackages = [
        "_support",
        "backends",
        "cli",
        "compat",
        "ipu_model",
        "keras",
        "ops",
        "planning",
        "pod",
        "sdk",
        "testing",
        "tools/pip_package",
        "v1",
    ],
)
