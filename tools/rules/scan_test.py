import pytest

from tools.rules import scan

EXPORTS = "from ipu_tensorflow_addons.a import b\n__all__ = ['b']\n"
FILES = {
  ".bazelignore": "# Not ours.\r\nvendor/old/\r\n",
  "pyproject.toml": "[project]\ndependencies = ['pytest']",
  "a/.pytest.ini": "",
  "a/BUILD": "# sh_test(name = 'later')\nfilegroup(name = 'a')",
  "a/__init__.py": "def teardown_module(): pass",
  "a/tox.ini": "[pytest]",
  "a/my tests/__init__.py": "'Only a docstring.'  # And a comment.",
  "b/__init__.py": "raise RuntimeError",
  "c/__init__.py": "def (",
  "d/__init__.py": EXPORTS,
  "ipu_tensorflow_addons/a/__init__.py": EXPORTS,
  "ipu_tensorflow_addons/b/__init__.py": EXPORTS + "import absent",
  "a/my tests/BUILD.bazel": "sh_test(name = 'b')",
  "a/my tests/conftest.py": "",
  "a/my tests/setup.cfg": "[tool:pytest]",
  "a/my tests/test_x.py": "",
  "vendor/x_test.py": "",
  "vendor/old/x_test.py": "",
  ".hidden/conftest.py": "",
  "env/pyvenv.cfg": "",
  "env/lib/conftest.py": "",
}


@pytest.mark.parametrize(
  ("kind", "expected"),
  [
    (
      "pytest",
      {
        "a/.pytest.ini",
        "a/__init__.py",
        "a/tox.ini",
        "a/my tests/conftest.py",
        "a/my tests/setup.cfg",
        "b/__init__.py",
        "c/__init__.py",
        "d/__init__.py",
        "ipu_tensorflow_addons/b/__init__.py",
      },
    ),
    (
      "tests",
      {"a/my tests/BUILD.bazel", "a/my tests/test_x.py", "vendor/x_test.py"},
    ),
  ],
)
def test_finds_each_kind(tmp_path, kind, expected):
  for name, text in FILES.items():
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(text)
  (tmp_path / "bazel-out").symlink_to(tmp_path / "a")
  found = scan.find(tmp_path, kind)
  assert {str(path.relative_to(tmp_path)) for path in found} == expected
