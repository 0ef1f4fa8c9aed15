"""Finds the folders from which a target's Python modules are imported.

Bazel 9 has no `PyInfo` but that of rules_python, which we do not depend on. So
an aspect reads the `imports` attribute itself, from rules of any kind.
"""

_ImportsInfo = provider(
    "What a Python library and its dependencies need in order to be imported.",
    fields = {
        "folders": "A depset of paths from the root of the runfiles.",
        "sources": "A depset of the modules, which some rules leave out of their runfiles.",
    },
)

def repository_folder(ctx, label):
    """Returns the folder of the runfiles that has a label's repository."""
    return label.workspace_name or ctx.workspace_name

def _folders(ctx, label, attributes):
    """Returns a depset of a target's `imports`, its root, and those of its `deps`."""
    root = repository_folder(ctx, label)
    own = [
        "/".join([part for part in [root, label.package, path] if part])
        for path in attributes.imports
    ]
    return depset(
        own + [root],
        transitive = [info.folders for info in _infos(attributes)],
        order = "preorder",
    )

def _infos(attributes):
    deps = getattr(attributes, "deps", [])
    return [dep[_ImportsInfo] for dep in deps if _ImportsInfo in dep]

def _aspect_impl(target, ctx):
    if not hasattr(ctx.rule.attr, "imports"):
        return []
    return [_ImportsInfo(
        folders = _folders(ctx, target.label, ctx.rule.attr),
        sources = depset(
            getattr(ctx.rule.files, "srcs", []),
            transitive = [info.sources for info in _infos(ctx.rule.attr)],
        ),
    )]

imports_aspect = aspect(_aspect_impl, attr_aspects = ["deps"])

def import_folders(ctx):
    """Returns the folders for a program's path, given that `deps` has the aspect."""
    return _folders(ctx, ctx.label, ctx.attr).to_list()

def imported_sources(ctx):
    """Returns a depset of the modules of such `deps`."""
    return depset(transitive = [info.sources for info in _infos(ctx.attr)])
