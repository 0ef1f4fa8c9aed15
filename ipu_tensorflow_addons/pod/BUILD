load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//:__subpackages__"])

# What the sweep's own process needs, and no test's does.
SWEEP = [
    "database.py",
    "dispatcher.py",
    "durations_file.py",
    "health.py",
    "history.py",
    "inquiry.py",
    "provenance.py",
    "report.py",
    "results.py",
    "trends.py",
    "waiting_list.py",
]

ipu_py_library(
    name = "pod",
    srcs = glob(
        ["**/*.py"],
        exclude = [
            "**/*_test.py",
            "simulated_sweeps.py",
        ] + SWEEP,
    ),
    deps = [
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/sdk",
    ],
)

ipu_py_library(
    name = "sweep",
    srcs = SWEEP,
    data = ["index.html.jinja"],
    deps = [
        ":pod",
        "//ipu_tensorflow_addons/reporting",
        "//ipu_tensorflow_addons/sdk",
    ],
)

ipu_py_library(
    name = "simulated_sweeps",
    deps = [
        ":sweep",
        "//ipu_tensorflow_addons/sdk",
    ],
)

ipu_py_test(
    name = "pod_test",
    size = "small",
    srcs = glob(["*_test.py"]),
    tensorflow = False,
    deps = [
        ":pod",
        ":simulated_sweeps",
        ":sweep",
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/sdk",
    ],
)

ipu_package()
