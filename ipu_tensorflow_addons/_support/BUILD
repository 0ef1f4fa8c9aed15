load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//:__subpackages__"])

ipu_py_library(
    name = "_support",
    srcs = glob(
        ["**/*.py"],
        exclude = ["**/*_test.py"],
    ),
)

ipu_py_test(
    name = "support_test",
    size = "medium",
    srcs = glob(["*_test.py"]),
    exhaustive = "some",
    tensorflow = False,
    deps = [
        ":_support",
        "//ipu_tensorflow_addons/testing:marks",
    ],
)

ipu_package()
