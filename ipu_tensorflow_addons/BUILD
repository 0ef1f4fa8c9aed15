load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "base",
    srcs = [
        "__init__.py",
        "_version.py",
    ],
    data = ["py.typed"],
    deps = ["//ipu_tensorflow_addons/sdk"],
)

ipu_py_library(
    name = "__main__",
    deps = ["//ipu_tensorflow_addons/cli"],
)

ipu_py_library(name = "_typing")

ipu_py_test(
    name = "doctest_test",
    size = "medium",
    deps = [
        ":all_modules",  # It imports each one that has an example.
        ":base",
    ],
)

ipu_py_test(
    name = "imports_test",
    size = "small",
    data = [":all_modules"],
    tensorflow = False,
    deps = [":base"],
)

# Importing TensorFlow takes longer than these folders' tests, so they share it.
ipu_py_test(
    name = "host_test",
    size = "large",
    include = [
        "//examples:tests",
        "//ipu_tensorflow_addons/backends:tests",
        "//ipu_tensorflow_addons/compat:tests",
        "//ipu_tensorflow_addons/keras/experimental:tests",
        "//ipu_tensorflow_addons/keras/optimizers:tests",
        "//ipu_tensorflow_addons/migration:tests",
        "//ipu_tensorflow_addons/ops:tests",
        "//ipu_tensorflow_addons/planning/estimation:tests",
        "//ipu_tensorflow_addons/testing:tests",
        "//ipu_tensorflow_addons/v1:tests",
    ],
    exhaustive = "some",
)

# Likewise for the tests that need the built-in IPU model, outside its own folder.
ipu_py_test(
    name = "on_model_test",
    size = "medium",
    include = [
        "//conformance:model_tests",
        "//examples:model_tests",
        "//ipu_tensorflow_addons/keras/layers:model_tests",
    ],
    exhaustive = "some",
)

ipu_py_test(
    name = "importing_tensorflow_test",
    size = "medium",
    data = [":all_modules"],
    exhaustive = "some",
    tensorflow = False,
    deps = [
        ":base",
        "//ipu_tensorflow_addons/sdk",
        "//ipu_tensorflow_addons/testing:marks",
    ],
)

ipu_package(
    other_exhaustive_tests = ["//:exhaustive_tests"],
    other_tests = ["//:all_tests"],
    subpackages = [
        "_support",
        "backends",
        "cli",
        "compat",
        "ipu_model",
        "keras",
        "migration",
        "ops",
        "planning",
        "pod",
        "reporting",
        "sdk",
        "startup",
        "testing",
        "tools/pip_package",
        "v1",
    ],
)
