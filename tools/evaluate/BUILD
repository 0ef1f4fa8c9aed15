load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_binary", "ipu_py_library", "ipu_py_test")

ipu_py_binary(
    name = "evaluate",
    srcs = ["main.py"],
    toolbox = True,
    deps = [
        ":library",  # It has the other modules, and the template.
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/reporting",
    ],
)

ipu_py_library(
    name = "library",
    srcs = glob(
        ["*.py"],
        exclude = ["*_test.py"],
    ),
    data = glob(["*.jinja"]),
    deps = [
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/reporting",
        "//ipu_tensorflow_addons/sdk",
        "//tools/configure:library",
        "//tools/toolbox:project",
        "//tools/wheel:build_pip_package",
    ],
)

ipu_py_test(
    name = "evaluate_test",
    size = "medium",
    srcs = glob(["*_test.py"]),
    exhaustive = "some",
    tensorflow = False,
    deps = [
        ":library",  # The tests start it.
        "//ipu_tensorflow_addons/testing:marks",
        "//tools/configure:mock_sdk",
    ],
)

ipu_package()
