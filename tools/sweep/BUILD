load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_binary", "ipu_py_library", "ipu_py_test")
load("//tools/rules:probe.bzl", "python_probe")

ipu_py_binary(
    name = "sweep",
    srcs = ["main.py"],
    data = [":record_clients"],
    deps = [
        ":library",
        "//ipu_tensorflow_addons:all_modules",  # For the tests of other rules.
    ],
)

ipu_py_library(
    name = "library",
    srcs = glob(
        ["*.py"],
        exclude = ["*_test.py"],
    ),
    deps = [
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/pod",
        "//ipu_tensorflow_addons/pod:sweep",
        "//ipu_tensorflow_addons/reporting",
        "//ipu_tensorflow_addons/sdk",
        "//ipu_tensorflow_addons/testing:reservation",
        "//tools/rules:scan",
    ],
)

ipu_py_test(
    name = "sweep_test",
    size = "medium",
    srcs = glob(["*_test.py"]),
    tensorflow = False,
    deps = [
        ":library",
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/pod",
        "//ipu_tensorflow_addons/pod:sweep",
        "//ipu_tensorflow_addons/sdk",
    ],
)

python_probe(
    name = "record_clients",
    srcs = ["clients.py"],
)

ipu_package()
