load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//:__subpackages__"])

ipu_py_library(
    name = "cli",
    srcs = glob(
        ["**/*.py"],
        exclude = ["**/*_test.py"],
    ),
    deps = [
        "//ipu_tensorflow_addons:_typing",
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/backends",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/ipu_model",
        "//ipu_tensorflow_addons/keras",  # The doctor imports it by name.
        "//ipu_tensorflow_addons/migration",
        "//ipu_tensorflow_addons/ops",
        "//ipu_tensorflow_addons/planning",
        "//ipu_tensorflow_addons/planning/estimation",
        "//ipu_tensorflow_addons/sdk",
        "//ipu_tensorflow_addons/startup",
    ],
)

ipu_py_test(
    name = "cli_test",
    size = "large",
    srcs = glob(["**/*_test.py"]),
    exhaustive = "some",
    deps = [
        ":cli",
        "//ipu_tensorflow_addons:__main__",  # The tests start it.
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/migration",
        "//ipu_tensorflow_addons/planning/estimation",
        "//ipu_tensorflow_addons/sdk",
        "//ipu_tensorflow_addons/testing:marks",
        "//ipu_tensorflow_addons/testing:reference",
    ],
)

ipu_package()
