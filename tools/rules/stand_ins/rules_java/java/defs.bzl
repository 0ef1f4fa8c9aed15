"""The rules that are built into Bazel 6 and earlier, whose toolchains load them."""

java_import = native.java_import
java_runtime = native.java_runtime
java_toolchain = native.java_toolchain
