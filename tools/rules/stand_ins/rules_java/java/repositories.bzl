"""What Bazel 7 calls at the end of every WORKSPACE."""

def rules_java_dependencies():
    pass

def rules_java_toolchains():
    pass
