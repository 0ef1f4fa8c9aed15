load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = [
    "//ipu_tensorflow_addons/tools:__subpackages__",
    "//tools/evaluate:__pkg__",
])

ipu_py_library(
    name = "build_pip_package",
    data = ["//:project_files"],
    deps = [
        "//ipu_tensorflow_addons:all_modules",
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/_support:command",
        "//ipu_tensorflow_addons/_support:files",
    ],
)

ipu_py_test(
    name = "build_pip_package_test",
    size = "medium",
    deps = [
        ":build_pip_package",
        "//ipu_tensorflow_addons:base",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_package()
