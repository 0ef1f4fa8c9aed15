load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//:__subpackages__"])

ipu_py_library(
    name = "build_pip_package",
    data = [
        "//:project_files",
        "//ipu_tensorflow_addons/backends:native_sources",
    ],
    deps = [
        "//ipu_tensorflow_addons:all_modules",  # They go into the wheel.
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/_support",
    ],
)

ipu_py_test(
    name = "wheel_test",
    size = "medium",
    srcs = glob(["*_test.py"]),
    exhaustive = "some",
    tensorflow = False,
    deps = [
        ":build_pip_package",  # The tests start it.
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/sdk",
        "//ipu_tensorflow_addons/testing:marks",
    ],
)

ipu_package()
