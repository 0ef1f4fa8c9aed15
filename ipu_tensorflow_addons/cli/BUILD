load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//ipu_tensorflow_addons:__subpackages__"])

ipu_py_library(
    name = "cli",
    srcs = ["__init__.py"],
)

ipu_py_library(
    name = "doctor",
    deps = ["//ipu_tensorflow_addons/doctor:examination"],
)

ipu_py_test(
    name = "doctor_test",
    size = "medium",
    deps = [
        "//ipu_tensorflow_addons:__main__",
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_library(
    name = "goldens",
    deps = [
        "//ipu_tensorflow_addons/goldens:catalogue",
        "//ipu_tensorflow_addons/goldens:files",
        "//ipu_tensorflow_addons/goldens:sets",
        "//ipu_tensorflow_addons/testing:isolation",
    ],
)

ipu_py_test(
    name = "goldens_test",
    size = "medium",
    deps = [
        "//ipu_tensorflow_addons:__main__",
        "//ipu_tensorflow_addons:base",
    ],
)

ipu_py_library(
    name = "main",
    deps = [
        ":doctor",
        ":goldens",
        ":run",
        "//ipu_tensorflow_addons:base",
    ],
)

ipu_py_library(
    name = "run",
    deps = [
        "//ipu_tensorflow_addons/ipu_model",
        "//ipu_tensorflow_addons/sdk:flags",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_test(
    name = "run_test",
    size = "medium",
    deps = [
        "//ipu_tensorflow_addons:__main__",
        "//ipu_tensorflow_addons/keras",
    ],
)

ipu_package()
