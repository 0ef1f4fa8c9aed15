load(":toolchain.bzl", "python_on_path")

python_on_path(name = "python_on_path")
