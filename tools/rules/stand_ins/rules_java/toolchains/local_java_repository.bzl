"""What Bazel 7 calls at the end of every WORKSPACE."""

def local_java_repository(**_kwargs):
    pass
