# For Bazel 6 and earlier. Later versions read MODULE.bazel.
workspace(name = "ipu_tensorflow_addons")
