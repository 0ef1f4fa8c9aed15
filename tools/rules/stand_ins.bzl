"""Keeps Bazel 6 and earlier from downloading anything for this workspace."""

# buildifier: disable=unnamed-macro
def stand_ins():
    """Defines each of the repositories that Bazel needs, unless it is defined.

    .bazelrc.offline does this for other workspaces. Ours is committed, and so
    cannot have the absolute paths that those versions ask for.
    """
    for name in ["remote_coverage_tools", "rules_cc", "rules_java", "rules_python"]:
        if not native.existing_rule(name):
            native.local_repository(name = name, path = "tools/rules/stand_ins/" + name)
