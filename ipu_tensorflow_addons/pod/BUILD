load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//:__subpackages__"])

REPORT = [
    "database.py",
    "durations_file.py",
    "history.py",
    "provenance.py",
    "report.py",
    "trends.py",
]

ipu_py_library(
    name = "pod",
    srcs = glob(
        ["**/*.py"],
        exclude = [
            "**/*_test.py",
        ] + REPORT,
    ),
    deps = [
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/sdk",
    ],
)

# Apart from the rest, on which every test depends.
ipu_py_library(
    name = "report",
    srcs = REPORT,
    data = ["index.html.jinja"],
    deps = [
        ":pod",
        "//ipu_tensorflow_addons/reporting",
    ],
)

ipu_py_test(
    name = "pod_test",
    size = "small",
    srcs = glob(["*_test.py"]),
    tensorflow = False,
    deps = [
        ":pod",
        ":report",
        "//ipu_tensorflow_addons/sdk",
    ],
)

ipu_package()
