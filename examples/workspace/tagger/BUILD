load("@ipu_tensorflow_addons//tools/rules:defs.bzl", "ipu_py_library", "ipu_py_test")

ipu_py_library(
    name = "model",
    data = ["settings.yaml"],
)

ipu_py_test(
    name = "test_model",
    deps = [":model"],
)

ipu_py_test(
    name = "test_replicas",
    ipus = 2,
    deps = [":model"],
)
