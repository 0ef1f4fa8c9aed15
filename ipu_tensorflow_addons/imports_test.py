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

# Any part may import these.
SHARED = ["_support", "_typing", "_version"]
# What else each part may import. A module belongs to its longest prefix here.
MAY_IMPORT = {
  "__init__": ["sdk"],
  "__main__": ["cli"],
  "_support": [],
  "_typing": [],
  "_version": [],
  "backends": ["compat"],
  "backends/native": ["backends", "backends/portable", "compat", "sdk"],
  "backends/poplar": ["backends", "compat"],
  "backends/portable": ["backends", "compat"],
  "cli": [
    "cli/convert",
    "cli/doctor",
    "cli/goldens",
    "cli/plan",
    "ipu_model",
    "sdk",
    "startup",
  ],
  "cli/convert": ["cli", "compat", "keras", "migration"],
  "cli/doctor": ["cli", "sdk"],
  "cli/goldens": [
    "backends",
    "backends/portable",
    "cli",
    "compat",
    "ipu_model",
    "ops",
    "sdk",
  ],
  "cli/plan": [
    "cli",
    "compat",
    "ipu_model/keras2",
    "keras",
    "migration",
    "planning",
    "planning/estimation",
  ],
  "compat": ["sdk"],
  "ipu_model": [
    "compat",
    "ipu_model/ipu",
    "ipu_model/keras",
    "ipu_model/keras2",
    "ipu_model/runtime",
    "sdk",
  ],
  "ipu_model/ipu": [
    "backends",
    "backends/native",
    "backends/portable",
    "compat",
    "ipu_model/runtime",
    "ipu_model/modules",
    "ipu_model/names",
    "ipu_model/unmodelled",
    "ops",
    "sdk",
  ],
  "ipu_model/keras": [
    "compat",
    "ipu_model/ipu",
    "ipu_model/modules",
    "ipu_model/names",
    "ipu_model/runtime",
    "ipu_model/unmodelled",
    "keras",
  ],
  "ipu_model/keras2": ["compat", "ipu_model/modules", "migration", "sdk"],
  "ipu_model/modules": [],
  "ipu_model/runtime": ["backends", "backends/native", "compat", "pod", "sdk"],
  "ipu_model/names": [],
  "ipu_model/unmodelled": ["ipu_model/modules", "ipu_model/names"],
  "keras": ["compat", "ops"],
  "keras/experimental": ["compat", "planning", "planning/estimation"],
  "migration": ["compat", "keras"],
  "ops": [
    "backends",
    "backends/native",
    "backends/poplar",
    "backends/portable",
    "compat",
  ],
  "planning": [],
  "planning/estimation": ["compat", "ops", "planning"],
  "pod": ["reporting", "sdk"],
  "reporting": [],
  "sdk": [],
  "startup": ["ipu_model", "pod", "sdk"],
  "testing": ["compat", "ipu_model", "pod", "reporting", "sdk", "startup"],
  "v1": ["compat", "ops"],
}
IPU_MODULES = ("tensorflow.python.ipu", "tensorflow.compiler.plugin.poplar")
MAY_IMPORT_IPU_MODULES = (
  "backends/poplar",
  "cli/goldens/device.py",
  "keras/experimental/auto_pipeline/utils/profiler.py",
  "startup/hooks.py",
  "testing/configurations.py",
  "testing/device.py",
  "testing/ipus_mark.py",
)
# What some parts must not import from outside the package.
TENSORFLOW = {"keras", "tensorflow"}
MUST_NOT_IMPORT = {
  "planning": TENSORFLOW,
  "pod": {*TENSORFLOW, "pytest"},
  "sdk": TENSORFLOW,
}


def part_of(path):
  """Returns the part that has a module, or a name in one."""
  path = path[: -len(".py")] if path.endswith(".py") else path
  parts = [part for part in MAY_IMPORT if f"{path}/".startswith(f"{part}/")]
  return max(parts, key=len, default=None)


def modules_of(part):
  modules = [module for module in MODULES if part_of(module) == part]
  assert modules
  return modules


def imports(module):
  for node in ast.walk(ast.parse((PACKAGE / module).read_text())):
    if isinstance(node, ast.Import):
      yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
      assert not node.level, f"{module} has a relative import"
      yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_go_one_way(part):
  allowed = {part, *SHARED, *MAY_IMPORT[part]}
  for module in modules_of(part):
    for name in imports(module):
      top, *path = name.split(".")
      if top == PACKAGE.name and path:
        assert part_of("/".join(path)) in allowed, f"{module} imports {name}"
      if name.startswith(IPU_MODULES):
        assert module.startswith(MAY_IMPORT_IPU_MODULES), f"{module}: {name}"
      assert top not in MUST_NOT_IMPORT.get(part, ()), f"{module}: {name}"


def test_every_module_belongs_to_a_part():
  assert [module for module in MODULES if not part_of(module)] == []


def python(code, *flags, cwd=PACKAGE.parent):
  return subprocess.run(
    [sys.executable, *flags, "-c", code],
    cwd=cwd,
    capture_output=True,
    text=True,
  )


@pytest.mark.parametrize(
  "module", ["testing.runner", "testing.plugin", "cli.main", "planning.report"]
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
