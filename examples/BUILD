load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_binary", "ipu_py_library", "ipu_py_test_files")

# The files that import conformance.fixtures, which installs the built-in model.
MODEL_TESTS = [
    "ipu_bert_test.py",
    "ipu_digits_test.py",
    "ipu_pipeline_test.py",
]

ipu_py_binary(
    name = "digit_strips",
    deps = [
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/sdk",
    ],
)

ipu_py_binary(
    name = "digits",
    deps = [
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/sdk",
    ],
)

ipu_py_library(
    name = "ipu_bert",
    srcs = [
        "ipu_bert.py",
        "ipu_bert_ops.py",
    ],
    deps = [
        "//ipu_tensorflow_addons/ipu_model",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/sdk",
    ],
)

ipu_py_library(
    name = "ipu_digits",
    deps = [
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/sdk",
    ],
)

# CI types the commands of docs/migrating.md, which run these three.
ipu_py_library(name = "elsewhere")

ipu_py_library(
    name = "ipu_lstm",
    deps = [
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/sdk",
    ],
)

ipu_py_library(
    name = "minilm",
    deps = [
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/sdk",
    ],
)

ipu_py_library(
    name = "ipu_pipeline",
    deps = ["//ipu_tensorflow_addons/sdk"],
)

# Run by //ipu_tensorflow_addons:host_test.
ipu_py_test_files(
    name = "tests",
    srcs = glob(
        ["*_test.py"],
        exclude = MODEL_TESTS,
    ),
    deps = [
        ":digit_strips",
        ":digits",
        "//ipu_tensorflow_addons/testing:marks",
    ],
)

# Run by //ipu_tensorflow_addons:on_model_test.
ipu_py_test_files(
    name = "model_tests",
    srcs = MODEL_TESTS,
    deps = [
        ":ipu_bert",
        ":ipu_digits",
        ":ipu_pipeline",
        "//conformance:fixtures",
        "//ipu_tensorflow_addons:__main__",  # A test starts it.
        "//ipu_tensorflow_addons/testing:marks",
    ],
)

ipu_package()
