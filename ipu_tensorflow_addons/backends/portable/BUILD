load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

package(default_visibility = [
    "//conformance:__pkg__",
    "//ipu_tensorflow_addons/ipu_model:__subpackages__",
    "//ipu_tensorflow_addons/ops:__subpackages__",
])

ipu_py_library(
    name = "portable",
    srcs = ["__init__.py"],
)

ipu_py_library(
    name = "attention",
    deps = [":tensors"],
)

ipu_py_library(
    name = "autodiff",
)

ipu_py_library(
    name = "compilation",
    deps = [":autodiff"],
)

ipu_py_library(
    name = "ctc_loss",
    deps = [
        ":compilation",
        ":gradients",
        ":log_space",
        ":loops",
        ":tensors",
    ],
)

ipu_py_library(
    name = "ctc_search",
    deps = [
        ":log_space",
        ":loops",
        ":tensors",
    ],
)

ipu_py_library(
    name = "dropout",
    deps = [":tensors"],
)

ipu_py_library(
    name = "embedding",
    deps = [":tensors"],
)

ipu_py_library(
    name = "f8",
    deps = [":tensors"],
)

ipu_py_library(
    name = "gradients",
    deps = [
        ":autodiff",
        ":compilation",
    ],
)

ipu_py_library(
    name = "log_space",
    deps = [":tensors"],
)

ipu_py_library(
    name = "loops",
    deps = [
        ":autodiff",
        ":compilation",
        ":tensors",
    ],
)

ipu_py_library(
    name = "normalization",
    deps = [
        ":compilation",
        ":gradients",
        ":tensors",
    ],
)

ipu_py_library(
    name = "recurrence",
    deps = [
        ":compilation",
        ":gradients",
        ":loops",
        ":tensors",
    ],
)

ipu_py_library(
    name = "recurrent",
    deps = [
        ":recurrence",
        ":tensors",
        "//ipu_tensorflow_addons/backends:cells",
    ],
)

ipu_py_library(name = "tensors")

ipu_package()
