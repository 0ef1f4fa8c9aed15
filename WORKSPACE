# For Bazel 6 and earlier. Later versions read MODULE.bazel.
workspace(name = "ipu_tensorflow_addons")

# Bazel's own tools depend on these repositories, and it would download them.
# See tools/rules/stand_ins/README.md.
[
    local_repository(
        name = name,
        path = "tools/rules/stand_ins/" + name,
    )
    for name in [
        "remote_coverage_tools",
        "rules_cc",
        "rules_java",
    ]
]
