load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test")

package(default_visibility = [
    "//conformance:__pkg__",
    "//ipu_tensorflow_addons:__subpackages__",
])

ipu_py_library(
    name = "runtime",
    srcs = ["__init__.py"],
)

ipu_py_library(
    name = "attachment",
    deps = [
        "//ipu_tensorflow_addons/pod:locks",
        "//ipu_tensorflow_addons/sdk:flags",
        "//ipu_tensorflow_addons/sdk:hardware",
    ],
)

ipu_py_test(
    name = "attachment_test",
    size = "medium",
    deps = [
        ":system",
        "//conformance:fixtures",
        "//ipu_tensorflow_addons/pod:locks",
        "//ipu_tensorflow_addons/sdk:hardware",
    ],
)

ipu_py_library(name = "lockstep")

ipu_py_library(
    name = "placement",
    deps = ["//ipu_tensorflow_addons/ipu_model:patching"],
)

ipu_py_library(
    name = "replicas",
    deps = [
        ":lockstep",
        ":system",
    ],
)

ipu_py_library(name = "system")

ipu_package()
