load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library", "ipu_py_test_files")

package(default_visibility = ["//:__subpackages__"])

filegroup(
    name = "native_sources",
    srcs = glob(["native/cc/*"]),
)

# Bazel's C++ rules would need a download. With no compiler, the file is empty.
genrule(
    name = "native_kernels",
    srcs = [
        "native/cc/build.sh",
        ":native_sources",
    ],
    outs = ["native/kernels.so"],
    cmd = "bash '$(location native/cc/build.sh)' '$@'",
    message = "Compiling the native kernels",
)

ipu_py_library(
    name = "backends",
    srcs = glob(
        ["**/*.py"],
        exclude = ["**/*_test.py"],
    ),
    data = [":native_kernels"],
    deps = [
        "//ipu_tensorflow_addons:_typing",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/sdk",
    ],
)

# Run by //ipu_tensorflow_addons:host_test.
ipu_py_test_files(
    name = "tests",
    srcs = glob(["**/*_test.py"]),
    deps = [
        ":backends",
        "//ipu_tensorflow_addons/_support",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/keras/layers",
        "//ipu_tensorflow_addons/keras/optimizers",
        "//ipu_tensorflow_addons/testing:arrays",
        "//ipu_tensorflow_addons/testing:marks",
    ],
)

ipu_package()
