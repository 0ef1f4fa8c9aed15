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

def pytest_files():
    """Returns each conftest.py of the package, and whatever may be an ini file."""
    return find(_PYTEST_FILES)
