load("//tools/rules:defs.bzl", "NEEDS_BUILT_IN_MODEL", "ipu_package", "ipu_py_library", "ipu_py_test", "ipu_py_test_files")

package(default_visibility = ["//visibility:public"])

# The public checks. __init__.py imports them only on demand.
ipu_py_library(
    name = "testing",
    srcs = glob(
        ["checks/*.py"],
        exclude = ["checks/*_test.py"],
    ),
    deps = [
        ":__init__",  # It gives the checks their names.
        "//ipu_tensorflow_addons:_typing",
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/compat",
    ],
)

ipu_py_library(name = "__init__")

ipu_py_library(
    name = "reference",
    srcs = glob(["reference/*.py"]),
)

ipu_py_library(
    name = "arrays",
    deps = ["//ipu_tensorflow_addons:_typing"],
)

ipu_py_library(
    name = "device",
    deps = [
        ":placement",
        "//ipu_tensorflow_addons:_typing",
    ],
)

ipu_py_library(
    name = "marks",
    deps = ["//ipu_tensorflow_addons/sdk"],
)

ipu_py_library(
    name = "placement",
    deps = [
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/sdk",
    ],
)

ipu_py_library(name = "properties")

ipu_py_library(
    name = "reservation",
    srcs = [
        "handover.py",
        "reservation.py",
    ],
    deps = [
        "//ipu_tensorflow_addons:base",  # The package's __init__.py runs first.
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/pod",
        "//ipu_tensorflow_addons/sdk",
        "//ipu_tensorflow_addons/startup",
    ],
)

# The wheel's plugin for plain pytest.
ipu_py_library(
    name = "plugin",
    srcs = [
        "case_reports.py",
        "configurations.py",
        "crashes.py",
        "dispatching.py",
        "hardware_cases.py",
        "hardware_summary.py",
        "plugin.py",
        "shared_fixtures.py",
        "teardowns.py",
        "tries.py",
        "withholding.py",
    ],
    deps = [
        ":runner_parts",
        "//ipu_tensorflow_addons/pod:sweep",
    ],
)

# What starts each test. Every test depends on whatever this does.
ipu_py_library(
    name = "runner",
    deps = [
        ":placement",
        ":runner_parts",
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/sdk",
    ],
)

ipu_py_library(
    name = "runner_parts",
    # Not in deps: //ipu_tensorflow_addons/ipu_model, since ipu_py_test adds it.
    srcs = [
        "bazel_session.py",
        "ipu_use.py",
        "ipus_mark.py",
        "late_reservation.py",
        "line_coverage.py",
        "live_output.py",
        "pytest_files.py",
        "selection.py",
        "sharding.py",
        "suites.py",
        "supervisor.py",
        "tensorflow_plugin.py",
    ],
    deps = [
        ":__init__",  # It runs first.
        ":placement",
        ":reservation",
        "//ipu_tensorflow_addons:base",  # So does the package's.
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/sdk",
    ],
)

# Run by //ipu_tensorflow_addons:host_test.
ipu_py_test_files(
    name = "tests",
    srcs = glob(["checks/*_test.py"]),
    deps = [
        ":arrays",
        ":marks",
        ":properties",
        ":testing",
        "//conformance:planted",
        "//conformance:suites",
        "//conformance:users_layers",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras/optimizers",
    ],
)

ipu_py_test(
    name = "runner_test",
    size = "medium",
    srcs = glob(
        ["*_test.py"],
        exclude = [
            "plugin*_test.py",
            "runner_on_model_test.py",
        ],
    ),
    exhaustive = "some",
    tensorflow = False,
    deps = [
        ":marks",  # The sample tests import it.
        ":properties",
        ":reservation",
        ":runner",
        ":runner_parts",
        "//ipu_tensorflow_addons/pod",
        "//ipu_tensorflow_addons/pod:sweep",
        "//ipu_tensorflow_addons/sdk",
        "//tools/configure:mock_sdk",
        "//tools/rules:sample_tests",
    ],
)

ipu_py_library(name = "sample_project")

ipu_py_test(
    name = "plugin_test",
    size = "medium",
    srcs = glob(["plugin*_test.py"]),
    exhaustive = "some",
    deps = [
        ":device",  # A sample imports it.
        ":marks",
        ":plugin",
        ":sample_project",
        "//ipu_tensorflow_addons/pod",
        "//ipu_tensorflow_addons/sdk",
        "//tools/configure:mock_sdk",
    ],
)

# Its children import TensorFlow, and need the model.
ipu_py_test(
    name = "runner_on_model_test",
    size = "medium",
    exhaustive = "all",
    target_compatible_with = NEEDS_BUILT_IN_MODEL,
    deps = [
        ":marks",
        "//tools/rules:sample_tests",
    ],
)

ipu_package()
