"""What Bazel knows about the machine that it runs on."""

HOST_CONSTRAINTS = ["@platforms//os:linux"]
