"""A test that always fails, with a message.

It reports a mistake in a BUILD file without keeping the other tests from running.
"""

def _complaint_impl(ctx):
    ctx.actions.write(
        ctx.outputs.executable,
        "#!/bin/sh\ncat <<'END_OF_PROBLEMS'\n{}\nEND_OF_PROBLEMS\nexit 1\n".format(
            "\n".join(ctx.attr.problems),
        ),
        is_executable = True,
    )

complaint_test = rule(
    _complaint_impl,
    test = True,
    attrs = {"problems": attr.string_list()},
)
