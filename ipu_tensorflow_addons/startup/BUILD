load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//:__subpackages__"])

ipu_py_library(
    name = "startup",
    srcs = glob(
        ["**/*.py"],
        exclude = ["*_test.py"],
    ),
    # Not in deps: //ipu_tensorflow_addons/ipu_model, since ipu_py_test adds it.
    deps = [
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/pod",
        "//ipu_tensorflow_addons/sdk",
    ],
)

ipu_py_test(
    name = "startup_test",
    size = "small",
    tensorflow = False,
    deps = [
        ":startup",
        "//tools/configure:mock_sdk",
    ],
)

ipu_package()
