load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "ipu_model",
    srcs = glob(
        ["**/*.py"],
        exclude = ["**/*_test.py"],
    ),
    deps = [
        "//ipu_tensorflow_addons:_typing",
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/backends",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/migration",
        "//ipu_tensorflow_addons/ops",
        "//ipu_tensorflow_addons/pod",
        "//ipu_tensorflow_addons/sdk",
    ],
)

# test_utils.py is named like a test, so pytest looks in it too.
ipu_py_test(
    name = "ipu_model_test",
    size = "large",
    srcs = glob(["**/*_test.py"]) + ["ipu/test_utils.py"],
    data = ["keras2/signatures_test.txt"],
    exhaustive = "some",
    deps = [
        ":ipu_model",
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/pod",
        "//ipu_tensorflow_addons/sdk",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:marks",
        "//ipu_tensorflow_addons/testing:properties",
        "//ipu_tensorflow_addons/testing:reference",
    ],
)

# For a test that needs only the entry point.
exports_files(["__init__.py"])

ipu_package()
