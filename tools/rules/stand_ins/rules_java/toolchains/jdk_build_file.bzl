"""What Bazel 7 loads at the end of every WORKSPACE."""

JDK_BUILD_TEMPLATE = ""
