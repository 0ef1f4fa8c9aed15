"""Rules that run Python in the environment that `configure` made."""

load(":configured.bzl", "configured")
load(":imports.bzl", "import_folders", "imported_sources", "imports_aspect", "repository_folder")

def _quote(text):
    """Returns the text as one word of the shell's."""
    return "'" + text.replace("'", "'\\''") + "'"

def _path_in_repository(file):
    path = file.short_path
    return path.split("/", 2)[2] if path.startswith("../") else path

def _module(file):
    return _path_in_repository(file)[:-len(".py")].replace("/", ".")

def _runfiles(ctx, extra = []):
    """Returns the target's files, with those of its dependencies and `extra`."""
    runfiles = ctx.runfiles(ctx.files.srcs + ctx.files.data, imported_sources(ctx))
    for target in ctx.attr.deps + ctx.attr.data + extra:
        runfiles = runfiles.merge(target[DefaultInfo].default_runfiles)
    return runfiles

def _instrumented_files(ctx):
    return coverage_common.instrumented_files_info(
        ctx,
        source_attributes = ["srcs"],
        dependency_attributes = ["deps", "data"],
        extensions = ["py"],
    )

def _write_launcher(ctx, main, **settings):
    """Writes launcher.sh as the executable, with a variable for each setting."""
    toolkit = repository_folder(ctx, ctx.attr._template.label)
    folders = import_folders(ctx) + [repository_folder(ctx, main.owner), toolkit]
    settings.update(
        module = _module(main),
        repository = repository_folder(ctx, ctx.label),
        toolkit = toolkit,
        imports = ":".join(depset(folders).to_list()),
    )
    ctx.actions.expand_template(
        template = ctx.file._template,
        output = ctx.outputs.executable,
        substitutions = {"# {settings}": "\n".join([
            name + "=" + _quote(value)
            for name, value in settings.items()
        ])},
        is_executable = True,
    )

def _library_impl(ctx):
    return [
        DefaultInfo(files = depset(ctx.files.srcs), runfiles = _runfiles(ctx)),
        _instrumented_files(ctx),
    ]

def _binary_impl(ctx):
    main = ctx.files.srcs[0]
    if ctx.attr.toolbox:
        _write_launcher(ctx, main, toolbox = "yes")
        return [DefaultInfo(runfiles = _runfiles(ctx, [ctx.attr._toolbox]))]
    _write_launcher(
        ctx,
        main,
        python = configured(ctx, "python"),
        enable_poplar = configured(ctx, "enable_poplar"),
        identity = configured(ctx, "identity"),
    )
    return [DefaultInfo(runfiles = _runfiles(ctx, ctx.attr.package))]

def _pytest_runfiles(ctx, paths):
    """Returns the package's conftest.py and ini files that apply to these tests.

    The runner looks for the others in the list of the whole workspace's.
    """
    return ctx.runfiles(ctx.files._all_pytest_files + [
        file
        for file in ctx.files.pytest_files
        if any([path.startswith(_path_in_repository(file)[:-len(file.basename)]) for path in paths])
    ])

def _environment(ctx):
    """Returns the provider for `env` and `env_inherit`."""
    targets = depset(ctx.attr.data + ctx.attr.deps).to_list()
    variables = {
        name: ctx.expand_make_variables("env", ctx.expand_location(value, targets), {})
        for name, value in ctx.attr.env.items()
    }
    if ctx.attr.env_inherit:
        return testing.TestEnvironment(variables, ctx.attr.env_inherit)
    return testing.TestEnvironment(variables)

def _test_impl(ctx):
    test_files = ctx.files.test_files + ctx.files.include
    paths = [_path_in_repository(file) for file in test_files]

    # The launcher is an input of the test, so a new `identity` reruns it.
    # Poplar's variables come by --test_env, where users can override them.
    _write_launcher(
        ctx,
        ctx.file.runner,
        test_files = ":".join(paths),
        ipus = str(ctx.attr.ipus),
        simulated_ipus = configured(ctx, "simulated_ipus") if ctx.attr.ipus else "",
        python = configured(ctx, "python"),
        identity = configured(ctx, "identity"),
    )

    # So does a new digest of the libraries. A hardware test always runs.
    digest = [] if ctx.attr.ipus else [ctx.attr._digest]
    runfiles = _runfiles(ctx, [ctx.attr.runner, ctx.attr._reservation] + ctx.attr.package + digest)
    runfiles = runfiles.merge(ctx.runfiles(test_files))
    return [
        DefaultInfo(runfiles = runfiles.merge(_pytest_runfiles(ctx, paths))),
        _environment(ctx),
        _instrumented_files(ctx),
    ]

_SOURCES = {
    "data": attr.label_list(allow_files = True),
    "deps": attr.label_list(aspects = [imports_aspect]),
    "imports": attr.string_list(),
    "srcs": attr.label_list(allow_files = [".py"]),
}

_PROGRAM = dict(
    _SOURCES,
    package = attr.label_list(doc = "The parts of ours that it gets without asking."),
    _template = attr.label(default = "//tools/rules:launcher.sh", allow_single_file = True),
)

python_library = rule(_library_impl, attrs = _SOURCES)

python_binary = rule(
    _binary_impl,
    executable = True,
    attrs = dict(
        _PROGRAM,
        toolbox = attr.bool(),
        _toolbox = attr.label(default = "//tools/toolbox"),
    ),
)

python_test = rule(
    _test_impl,
    test = True,
    attrs = dict(
        _PROGRAM,
        env = attr.string_dict(),
        env_inherit = attr.string_list(),
        include = attr.label_list(),
        ipus = attr.int(),
        pytest_files = attr.label_list(allow_files = True),
        # One file, since any other module of a library would run no test, and pass.
        runner = attr.label(
            default = "//ipu_tensorflow_addons/testing:runner",
            allow_single_file = [".py"],
        ),
        test_files = attr.label_list(allow_files = [".py"]),
        _all_pytest_files = attr.label(default = "//tools/rules:all_pytest_files"),
        _digest = attr.label(default = "//tools/configure:environment_digest"),
        _lcov_merger = attr.label(
            default = "//tools/rules:merge_coverage",
            executable = True,
            cfg = "exec",
        ),
        _reservation = attr.label(default = "//ipu_tensorflow_addons/testing:reservation"),
    ),
)
