"""Holds the package to its layering."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import ipu_tensorflow_addons
from ipu_tensorflow_addons import _version

PACKAGE = Path(ipu_tensorflow_addons.__file__).parent
MODULES = [
  path.relative_to(PACKAGE).as_posix()
  for path in sorted(PACKAGE.rglob("*.py"))
  if not path.name.endswith("_test.py")
]

# What each part may import besides itself, `_limits` and `_version`.
MAY_IMPORT = {
  "__init__.py": ["sdk"],
  "__main__.py": ["cli"],
  "_limits.py": [],
  "_version.py": [],
  "backends/__init__.py": [],
  "backends/cells.py": [],
  "backends/poplar": ["backends/cells"],
  "backends/portable": ["backends/cells"],
  "cli": [
    "compat",
    "doctor",
    "estimation",
    "goldens",
    "ipu_model",
    "keras",
    "planning",
    "sdk",
    "testing/isolation",
  ],
  "compat": ["sdk"],
  "doctor": ["sdk", "testing/isolation"],
  "estimation": ["compat", "planning"],
  "goldens": ["backends/cells", "compat", "ipu_model", "ops", "sdk", "testing"],
  "ipu_model": [
    "backends/cells",
    "backends/portable",
    "compat",
    "keras/optimizers",
    "ops",
    "sdk",
  ],
  "keras": ["compat", "estimation", "ops", "planning"],
  "ops": ["backends", "compat"],
  "planning": [],
  "sdk": [],
  "testing": ["compat", "ipu_model", "sdk"],
  "v1": ["compat", "ops"],
}
IPU_MODULES = ("tensorflow.python.ipu", "tensorflow.compiler.plugin.poplar")
MAY_IMPORT_IPU_MODULES = (
  "backends/poplar",
  "keras/experimental/auto_pipeline/utils/profiler.py",
  "testing/device.py",
  "testing/ipu_use.py",
)


def imports(module):
  for node in ast.walk(ast.parse((PACKAGE / module).read_text())):
    if isinstance(node, ast.Import):
      yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
      assert not node.level, f"{module} has a relative import"
      yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_go_one_way(part):
  allowed = tuple(
    f"{PACKAGE.name}.{name.replace('/', '.')}"
    for name in (part, "_limits", "_version", *MAY_IMPORT[part])
  )
  modules = [module for module in MODULES if module.startswith(part)]
  assert modules
  for module in modules:
    for name in imports(module):
      if name.startswith(f"{PACKAGE.name}."):
        assert name.startswith(allowed), f"{module} imports {name}"
      if name.startswith(IPU_MODULES):
        assert module.startswith(MAY_IMPORT_IPU_MODULES), f"{module}: {name}"


def test_every_module_belongs_to_a_part():
  assert [m for m in MODULES if not m.startswith(tuple(MAY_IMPORT))] == []


def python(code, *flags, cwd=PACKAGE.parent):
  return subprocess.run(
    [sys.executable, *flags, "-c", code],
    cwd=cwd,
    capture_output=True,
    text=True,
  )


@pytest.mark.parametrize(
  "module", ["testing.runner", "cli.main", "planning.report"]
)
def test_what_must_start_at_once_imports_no_tensorflow(module):
  result = python(
    f"import sys, ipu_tensorflow_addons.{module};"
    "print('tensorflow' in sys.modules)"
  )
  assert result.stdout == "False\n"


def test_without_tensorflow_there_is_one_error(tmp_path):
  (tmp_path / PACKAGE.name).symlink_to(PACKAGE)
  code = "import ipu_tensorflow_addons.keras.layers"
  result = python(code, "-S", "-E", cwd=tmp_path)
  assert result.stderr.count("Traceback") == 1
  assert "ImportError" in result.stderr
  assert "pip install tensorflow" in result.stderr


@pytest.mark.parametrize("wheel", ["0.1.0", "2.6.3+0.1.0", "2.6+0.1.0"])
def test_a_wheel_accepts_any_patch_of_its_tensorflow(wheel):
  assert _version.check_tensorflow(wheel, "2.6.5") is None


@pytest.mark.parametrize("found", ["2.60.0", "2.7.0", "3.6.0"])
def test_a_wheel_refuses_another_minor_version(found):
  with pytest.raises(ImportError, match=f"2.6.3, but TensorFlow {found}"):
    _version.check_tensorflow("2.6.3+0.1.0", found)
