load("//tools/rules:defs.bzl", "ipu_package", "ipu_py_library")

package(default_visibility = ["//visibility:public"])

ipu_py_library(
    name = "ipu_model",
    srcs = ["__init__.py"],
    deps = [
        ":installation",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/ipu_model/runtime:system",
        "//ipu_tensorflow_addons/sdk:stack",
    ],
)

ipu_py_library(
    name = "installation",
    deps = [
        ":patching",
        ":unmodelled",
        "//ipu_tensorflow_addons/compat",
        "//ipu_tensorflow_addons/ipu_model/ipu:config",
        "//ipu_tensorflow_addons/ipu_model/ipu:ipu_infeed_queue",
        "//ipu_tensorflow_addons/ipu_model/ipu:ipu_outfeed_queue",
        "//ipu_tensorflow_addons/ipu_model/ipu:ipu_strategy",
        "//ipu_tensorflow_addons/ipu_model/ipu:loops",
        "//ipu_tensorflow_addons/ipu_model/ipu:optimizers",
        "//ipu_tensorflow_addons/ipu_model/ipu:scopes",
        "//ipu_tensorflow_addons/ipu_model/ipu:single_process",
        "//ipu_tensorflow_addons/ipu_model/ipu:test_utils",
        "//ipu_tensorflow_addons/ipu_model/ipu:utils",
        "//ipu_tensorflow_addons/ipu_model/ipu/ops:array_ops",
        "//ipu_tensorflow_addons/ipu_model/ipu/ops:cross_replica_ops",
        "//ipu_tensorflow_addons/ipu_model/ipu/ops:f8_ops",
        "//ipu_tensorflow_addons/ipu_model/ipu/ops:gen_popnn_ops",
        "//ipu_tensorflow_addons/ipu_model/ipu/ops:nn_ops",
        "//ipu_tensorflow_addons/ipu_model/ipu/ops:pipelining_ops",
        "//ipu_tensorflow_addons/ipu_model/keras:extensions",
        "//ipu_tensorflow_addons/ipu_model/keras2:idioms",
        "//ipu_tensorflow_addons/ipu_model/keras2:moved_names",
        "//ipu_tensorflow_addons/ipu_model/runtime:placement",
    ],
)

ipu_py_library(name = "patching")

ipu_py_library(
    name = "unmodelled",
    deps = [":patching"],
)

ipu_package(subpackages = [
    "ipu",
    "keras",
    "keras2",
    "runtime",
])
