"""Rules that run Python in the environment that `configure` made."""

load(":files.bzl", "test_files")

def _quote(text):
    """Returns the text as one word of the shell's."""
    return "'" + text.replace("'", "'\\''") + "'"

def _module(file):
    return file.short_path[:-len(".py")].replace("/", ".")

def _runfiles(ctx, extra = []):
    """Returns the target's files, with those of its dependencies and `extra`."""
    runfiles = ctx.runfiles(files = ctx.files.srcs + ctx.files.data)
    for target in ctx.attr.deps + ctx.attr.data + extra:
        runfiles = runfiles.merge(target[DefaultInfo].default_runfiles)
    return runfiles

def _write_launcher(ctx, **settings):
    """Writes launcher.sh as the executable, with a variable for each setting."""
    settings["workspace"] = ctx.workspace_name
    ctx.actions.expand_template(
        template = ctx.file._template,
        output = ctx.outputs.executable,
        substitutions = {"# {settings}": "\n".join([
            name + "=" + _quote(value)
            for name, value in settings.items()
        ])},
        is_executable = True,
    )

def _configured(ctx, name):
    """Returns what `configure` or a sweep has set with --define, or ""."""
    return ctx.var.get("ipu_addons_" + name, "")

def _library_impl(ctx):
    return [DefaultInfo(files = depset(ctx.files.srcs), runfiles = _runfiles(ctx))]

def _binary_impl(ctx):
    module = _module(ctx.files.srcs[0])
    if ctx.attr.toolbox:
        _write_launcher(ctx, module = module, toolbox = "yes")
        return [DefaultInfo(runfiles = _runfiles(ctx, [ctx.attr._toolbox]))]
    _write_launcher(
        ctx,
        module = module,
        python = _configured(ctx, "python"),
        enable_poplar = _configured(ctx, "enable_poplar"),
        identity = _configured(ctx, "identity"),
    )
    return [DefaultInfo(runfiles = _runfiles(ctx))]

_PROBE = """
status=$1 python=$2 script=$3 output=$4 state=$5
if ! grep -q '^STABLE_IPU_ADDONS_BUILD ' "$status"; then
  echo "Another --workspace_status_command has replaced the one in .bazelrc," \\
    "so Bazel could reuse results from before a change to the environment." \\
    "Add this line to yours: date '+STABLE_IPU_ADDONS_BUILD %s.%N'" >&2
  exit 1
fi
mkdir -p "$state"
# Where there is no environment, it is the launcher that says so.
if [[ -x $python ]]; then "$python" -B "$script" "$state" "${@:6}"; fi >"$output"
"""

def _probe_impl(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".txt")
    script = ctx.files.srcs[0]

    # In a test, a relative entry means runfiles, which Bazel watches itself.
    entries = ctx.configuration.test_env.get("PYTHONPATH", "").split(":")
    ctx.actions.run_shell(
        inputs = [ctx.info_file, script],
        outputs = [output],
        command = _PROBE,
        arguments = [
            ctx.info_file.path,
            _configured(ctx, "python"),
            script.path,
            output.path,
            "../../ipu_addons/" + ctx.label.name,
        ] + ctx.attr.arguments,
        env = {
            "PATH": "/bin:/usr/bin",
            "PYTHONPATH": ":".join([entry for entry in entries if entry.startswith("/")]),
        },
        execution_requirements = {"local": "", "no-cache": ""},
        mnemonic = "PythonProbe",
    )
    return [DefaultInfo(files = depset([output]), runfiles = ctx.runfiles([output]))]

def _resources(ctx, scheduled_ipus):
    """Returns the IPUs for Bazel to count, as execution requirements.

    Only a sweep declares those resources, and Bazel refuses an unknown one.
    """
    if not ctx.attr.ipus or not _configured(ctx, "count_ipus"):
        return {}
    amounts = ["ipu:{}".format(ctx.attr.ipus)]
    amounts += ["ipu_{}:1".format(ipu) for ipu in scheduled_ipus]
    return {"resources:" + amount: "" for amount in amounts}

def _pytest_runfiles(ctx, paths):
    """Returns the conftest.py and ini files that Bazel knows to apply to tests.

    The runner looks for the others in the list of the whole workspace's.
    """
    return ctx.runfiles(ctx.files._all_pytest_files + [
        file
        for file in ctx.files.pytest_files + ctx.files._root_pytest_files
        if any([path.startswith(file.short_path[:-len(file.basename)]) for path in paths])
    ])

def _schedule(ctx):
    """Returns the device that a sweep has chosen for this test, and its IPUs."""
    if ctx.attr.shard_count > 1:
        return "", []  # On one device, the shards would run one after another.

    # The value is "DEVICE,IPU,IPU...".
    key = "schedule//{}:{}".format(ctx.label.package, ctx.label.name).replace("=", ":")
    fields = _configured(ctx, key).split(",")
    return fields[0], fields[1:]

def _test_impl(ctx):
    scheduled_device, scheduled_ipus = _schedule(ctx)
    paths = test_files([file.short_path for file in ctx.files.srcs])
    paths += [file.short_path for file in ctx.files.include]

    # The launcher is an input of the test, so a new `identity` reruns it.
    # Poplar's variables come by --test_env, where users can override them.
    _write_launcher(
        ctx,
        module = _module(ctx.file.runner),
        test_files = ":".join(paths),
        ipus = str(ctx.attr.ipus),
        scheduled_device = scheduled_device,
        simulated_ipus = _configured(ctx, "simulated_ipus") if ctx.attr.ipus else "",
        python = _configured(ctx, "python"),
        identity = _configured(ctx, "identity"),
    )

    # So does a new digest of the libraries. A hardware test always runs.
    digest = [] if ctx.attr.ipus else [ctx.attr._digest]
    runfiles = _runfiles(ctx, [ctx.attr.runner, ctx.attr._reservation] + ctx.attr.model + digest)
    runfiles = runfiles.merge(ctx.runfiles(ctx.files.include))
    return [
        DefaultInfo(runfiles = runfiles.merge(_pytest_runfiles(ctx, paths))),
        testing.ExecutionInfo(_resources(ctx, scheduled_ipus)),
    ]

_SOURCES = {
    "data": attr.label_list(allow_files = True),
    "deps": attr.label_list(),
    "srcs": attr.label_list(allow_files = [".py"]),
}

_TEMPLATE = attr.label(default = "//tools/rules:launcher.sh", allow_single_file = True)

python_library = rule(_library_impl, attrs = _SOURCES)

python_binary = rule(
    _binary_impl,
    executable = True,
    attrs = dict(
        _SOURCES,
        toolbox = attr.bool(),
        _template = _TEMPLATE,
        _toolbox = attr.label(default = "//tools/toolbox"),
    ),
)

python_probe = rule(
    _probe_impl,
    doc = """Runs a script on this machine in every build, and keeps what it prints.

The script imports only the standard library. Its argument is a directory that
lasts between builds, `ipu_addons/NAME` in the output base.""",
    attrs = {
        "arguments": attr.string_list(doc = "Those after the directory."),
        "srcs": _SOURCES["srcs"],
    },
)

python_test = rule(
    _test_impl,
    test = True,
    attrs = dict(
        _SOURCES,
        include = attr.label_list(),
        ipus = attr.int(),
        model = attr.label_list(default = ["//ipu_tensorflow_addons/ipu_model"]),
        pytest_files = attr.label_list(allow_files = True),
        # One file, since any other module of a library would run no test, and pass.
        runner = attr.label(
            default = "//ipu_tensorflow_addons/testing:runner",
            allow_single_file = [".py"],
        ),
        _all_pytest_files = attr.label(default = "//tools/rules:all_pytest_files"),
        _digest = attr.label(default = "//tools/configure:environment_digest"),
        _reservation = attr.label(default = "//ipu_tensorflow_addons/testing:reservation"),
        _root_pytest_files = attr.label(default = "//:pytest_files"),
        _template = _TEMPLATE,
    ),
)
