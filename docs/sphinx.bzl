"""Builds the manual."""

def _sphinx_html_impl(ctx):
    html = ctx.actions.declare_directory("html")
    ctx.actions.run(
        executable = ctx.attr._builder[DefaultInfo].files_to_run,
        arguments = [ctx.label.package, html.path],
        inputs = ctx.files.srcs,
        outputs = [html],
        mnemonic = "Sphinx",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([html]))]

sphinx_html = rule(
    _sphinx_html_impl,
    attrs = {
        "srcs": attr.label_list(allow_files = True),
        # Only the target's configuration is sure to keep configure's defines.
        "_builder": attr.label(default = "//docs:build_html", executable = True, cfg = "target"),
    },
)
