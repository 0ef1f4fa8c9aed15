load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_binary", "ipu_py_library", "ipu_py_test")
load("//tools/rules:probe.bzl", "python_probe")

package(default_visibility = ["//:__subpackages__"])

ipu_py_binary(
    name = "configure",
    srcs = ["main.py"],
    toolbox = True,
    deps = [":library"],
)

ipu_py_library(
    name = "library",
    srcs = glob(
        ["*.py"],
        exclude = [
            "*_test.py",
            "mock_sdk.py",
        ],
    ),
    data = glob(["stacks/*"]) + ["//tools/rules:tests.bazelrc"],
    deps = [
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/sdk",
        "//tools/toolbox:cache",
        "//tools/toolbox:conda",
        "//tools/toolbox:project",
    ],
)

ipu_py_library(name = "mock_sdk")

ipu_py_test(
    name = "configure_test",
    size = "medium",
    srcs = glob(["*_test.py"]),
    exhaustive = "some",
    tensorflow = False,
    deps = [
        ":library",  # The tests start it.
        ":mock_sdk",
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/testing:marks",
        "//tools/toolbox:project",
    ],
)

python_probe(
    name = "environment_digest",
    testonly = True,  # Or else Bazel 9 hides --test_env from it.
    srcs = ["digest.py"],
    visibility = ["//visibility:public"],
)

ipu_package()
