"""Finds files in the package that is being loaded."""

# scan.py has the same names.
_PYTEST_FILES = [
    "conftest.py",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    ".pytest.toml",
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
]

def find(patterns):
    """Returns the package's files whose names match, in any of its folders."""

    # A deeper search from the root would wander into Bazel's outputs.
    folders = ["**/"] if native.package_name() else ["", "*/"]
    return native.glob(
        [folder + pattern for folder in folders for pattern in patterns],
        exclude = [".*/*", "bazel-*/*"],
        allow_empty = True,
    )

def is_named_like_a_test(path):
    """Returns whether pytest would look for tests in a file with this path."""
    name = path.rpartition("/")[2].rpartition(":")[2]
    return name.endswith("_test.py") or (name.startswith("test_") and name.endswith(".py"))

def test_files(name, srcs):
    """Returns those of a test's `srcs` whose cases it runs, the main one first."""
    main = [path for path in srcs if path in (name + ".py", ":" + name + ".py")]
    others = srcs[:1] + [path for path in srcs[1:] if is_named_like_a_test(path)]
    return main + [path for path in others if path not in main]

def pytest_files():
    """Returns each conftest.py of the package, and whatever may be an ini file."""
    return find(_PYTEST_FILES)
