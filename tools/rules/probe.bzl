"""A rule that looks at this machine in every build, as Bazel itself cannot."""

load(":configured.bzl", "configured")

# Bazel reruns an action when its output has gone, or its input has changed. So
# one action writes a new token, and the probe, which has it as input, deletes it.
_WRITE_TOKEN = 'cat /proc/sys/kernel/random/uuid >"$1"'
_PROBE = """
token=$1 python=$2 script=$3 output=$4 state=../../ipu_addons/$5
rm -f "$token"
mkdir -p "$state"
workspace=$(cat ../../DO_NOT_BUILD_HERE)
# Where there is no environment, it is the launcher that says so.
if [[ -x $python ]]; then
  "$python" -B "$script" "$state" "$workspace" "${@:6}"
fi >"$output"
"""
_HERE_AND_NOW = {"local": "", "no-cache": ""}

def _probe_impl(ctx):
    token = ctx.actions.declare_file(ctx.label.name + ".token")
    output = ctx.actions.declare_file(ctx.label.name + ".txt")
    script = ctx.files.srcs[0]
    ctx.actions.run_shell(
        outputs = [token],
        command = _WRITE_TOKEN,
        arguments = [token.path],
        env = {"PATH": "/bin:/usr/bin"},
        execution_requirements = _HERE_AND_NOW,
        mnemonic = "PythonProbe",
    )

    # In a test, a relative entry means runfiles, which Bazel watches itself.
    entries = ctx.configuration.test_env.get("PYTHONPATH", "").split(":")
    ctx.actions.run_shell(
        inputs = [token, script],
        outputs = [output],
        command = _PROBE,
        arguments = [
            token.path,
            configured(ctx, "python"),
            script.path,
            output.path,
            ctx.label.name,
        ] + ctx.attr.arguments,
        env = {
            "PATH": "/bin:/usr/bin",
            "PYTHONPATH": ":".join([entry for entry in entries if entry.startswith("/")]),
        },
        execution_requirements = _HERE_AND_NOW,
        mnemonic = "PythonProbe",
    )
    return [DefaultInfo(files = depset([output]), runfiles = ctx.runfiles([output]))]

python_probe = rule(
    _probe_impl,
    doc = """Runs a script on this machine in every build, and keeps what it prints.

The script imports only the standard library. Its first argument is a directory
that lasts between builds, `ipu_addons/NAME` in the output base. Its second is the
root of the workspace in which Bazel was run, which may not be this one.""",
    attrs = {
        "arguments": attr.string_list(doc = "Those after the first two."),
        "srcs": attr.label_list(allow_files = [".py"]),
    },
)
