# For Bazel 6 and earlier. Later versions read MODULE.bazel.
workspace(name = "ipu_tensorflow_addons")

load("//tools/rules:stand_ins.bzl", "stand_ins")

# Define any real repositories above this. See tools/rules/stand_ins/README.md.
stand_ins()
