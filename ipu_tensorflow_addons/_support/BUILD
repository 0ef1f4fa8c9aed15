load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = ["//:__subpackages__"])

ipu_py_library(
    name = "_support",
    srcs = ["__init__.py"],
)

ipu_py_library(name = "command")

ipu_py_library(
    name = "files",
    deps = [":command"],
)

ipu_py_test(
    name = "files_test",
    size = "small",
    deps = [
        ":command",
        ":files",
    ],
)

ipu_py_library(name = "isolation")

ipu_py_test(
    name = "isolation_test",
    size = "small",
    deps = [":isolation"],
)

ipu_py_library(
    name = "limits",
)

ipu_py_test(
    name = "limits_test",
    size = "medium",
    deps = [":limits"],
)

ipu_py_library(name = "processes")

ipu_package()
