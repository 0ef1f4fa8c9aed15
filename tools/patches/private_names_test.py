"""Scans the source for private TensorFlow names that bypass `tf_internals`."""

import ast

import pytest

from tools.patches import declarations, sources

LIST_PATH = "compat/tf_internals.py"
PRIVATE = tuple(
  f"tensorflow.{part}."
  for part in ("__internal__", "compiler", "core", "python")
)
# The SDK's own API lives among them.
SDK = ("tensorflow.compiler.plugin.poplar.", "tensorflow.python.ipu.")
IMPORTERS = ("__import__", "importlib.import_module", "patching.resolve")


def is_private(name):
  return f"{name}.".startswith(PRIVATE) and not f"{name}.".startswith(SDK)


def names_used(module):
  """Yields what a module imports or patches, and its uses of `__internal__`."""
  for node in ast.walk(module.tree):
    if isinstance(node, ast.Import):
      yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
      yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.Attribute) and node.attr == "__internal__":
      yield "tensorflow.__internal__"
    elif isinstance(node, ast.Call):
      is_import = sources.dotted_name(node.func) in IMPORTERS
      if is_import and isinstance(node.args[0], ast.Constant):
        yield node.args[0].value
  for patch in declarations.in_module(module):
    yield from patch.targets


def rows():
  """Returns the place in TensorFlow of each name that `tf_internals` lists."""
  (module,) = (m for m in sources.modules() if m.path == LIST_PATH)
  return {
    name: "tensorflow." + place.replace(":", ".")
    for table in ("REQUIRED", "REQUIRED_BY_KERAS_3", "OPTIONAL")
    for name, place in ast.literal_eval(module.constants[table]).items()
  }


def bypasses(module):
  """Returns the private names that a module reaches without `tf_internals`."""
  listed = tuple(f"{place}." for place in rows().values())
  # A patch may give the place of a row, so as to change what the row finds.
  allowed = {
    target
    for patch in declarations.in_module(module)
    for target in patch.targets
    if f"{target}.".startswith(listed)
  }
  return sorted(set(filter(is_private, names_used(module))) - allowed)


def test_private_names_come_only_through_the_list():
  found = {module.path: bypasses(module) for module in sources.modules()}
  assert not {path: names for path, names in found.items() if names}


def test_the_list_has_just_the_names_that_are_used():
  used = {
    sources.dotted_name(node)
    for module in sources.modules()
    for node in ast.walk(module.tree)
  }
  for module in sources.modules():
    used.update(name.split("compat.")[-1] for name in names_used(module))
  asked_for = {
    name.split(".")[1] for name in used if name.startswith("tf_internals.")
  }
  assert asked_for == set(rows())


@pytest.mark.parametrize(
  ("code", "count"),
  [
    ("import tensorflow.core.framework", 1),
    ("from tensorflow.python.eager import context", 1),
    ("from tensorflow import python", 1),
    ("tf.compat.v2.__internal__.tracking", 1),
    ("importlib.import_module('tensorflow.compiler.xla')", 1),
    ("@patching.wraps('tensorflow.python.unlisted.f')\ndef mend(): pass", 1),
    ("from tensorflow.python import ipu", 0),
    ("from tensorflow.compiler.plugin.poplar.ops import gen_popnn_ops", 0),
  ],
)
def test_what_the_scan_counts_as_private(code, count):
  assert len(bypasses(sources.Module("example.py", ast.parse(code)))) == count
