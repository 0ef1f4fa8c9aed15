"""Scans the source for changes to Keras or TensorFlow outside any patch."""

import ast
import textwrap

import pytest

from tools.patches import declarations, sources

# The modules that make changes on behalf of patches, and their functions.
TOOLS = (
  "compat/patching.py",
  "ipu_model/modules.py",
  "ipu_model/unmodelled.py",
)
CHANGERS = (
  "modules.module",
  "modules.provide",
  "patching.on_subclass",
  "patching.wrap",
  "patching.wrapped",
  "unmodelled.module",
)
# The page names these apart, since they must work with no Keras.
WATCHERS = ("startup/hooks.py", "testing/ipus_mark.py")
# Functions that change their first argument.
SETTERS = ("delattr", "mock.patch.multiple", "mock.patch.object", "setattr")
# Functions that return a part of a library.
FINDERS = ("keras_internals.module", "patching.resolve")
LIBRARIES = ("keras", "keras_internals", "tensorflow", "tf", "tf_internals")


def library_names(scope, known):
  """Returns the names in a scope that stand for parts of a library."""
  names = set(known)
  is_module = isinstance(scope, ast.Module)
  for node in scope.body if is_module else ast.walk(scope):
    if isinstance(node, ast.ImportFrom):
      if node.module.partition(".")[0] in LIBRARIES:
        names.update(alias.asname or alias.name for alias in node.names)
    elif isinstance(node, ast.Assign) and is_library(node.value, names):
      names.update(map(sources.dotted_name, node.targets))
  return names


def is_library(node, names):
  while isinstance(node, ast.Attribute):
    node = node.value
  if isinstance(node, ast.Call):
    return sources.dotted_name(node.func) in FINDERS
  return isinstance(node, ast.Name) and node.id in names


def is_change(node, names):
  if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
    return is_library(node.value, names)
  if not isinstance(node, ast.Call):
    return False
  function = sources.dotted_name(node.func)
  if function in SETTERS:
    return is_library(node.args[0], names)
  return function in CHANGERS or function == "mock.patch"


def patches_and_helpers(tree):
  """Returns a module's patches, and the definitions that they use."""
  definitions = {
    node.name: node
    for node in tree.body
    if isinstance(node, (ast.FunctionDef, ast.ClassDef))
  }
  found = [node for node in tree.body if declarations.decorator(node)]
  for definition in found:  # It grows as helpers are found.
    for node in ast.walk(definition):
      if isinstance(node, ast.Name) and node.id in definitions:
        found.append(definitions.pop(node.id))
  return found


def undeclared_changes(module):
  """Returns the places in a module that change a library outside any patch."""
  declared = patches_and_helpers(module.tree)
  global_names = library_names(module.tree, LIBRARIES)
  places = []
  for statement in module.tree.body:
    if statement not in declared:
      names = library_names(statement, global_names)
      changes = [node for node in ast.walk(statement) if is_change(node, names)]
      places += [f"{module.path}:{node.lineno}" for node in changes]
  return places


def scan(code):
  tree = ast.parse(textwrap.dedent(code))
  return undeclared_changes(sources.Module("example.py", tree))


def test_every_change_is_in_a_declared_patch():
  modules = [
    module
    for module in sources.modules()
    if module.path not in (*TOOLS, *WATCHERS)
  ]
  assert modules
  places = [place for module in modules for place in undeclared_changes(module)]
  assert not places, "Declare these with a decorator from compat/patching.py."


@pytest.mark.parametrize(
  "code",
  [
    "keras.Model.fit = fit",
    "del tf.random.set_seed",
    "setattr(keras.Model, 'fit', fit)",
    "mock.patch.object(keras.Model, 'fit', fit)",
    "patching.wrap(cls, 'fit', fit)",
    "from keras.src import saving; saving.load = load",
    "_Layer = keras.layers.Layer\ndef f(): _Layer.call = call",
    "def f(): reader = keras_internals.module('a'); reader.load = load",
  ],
)
def test_the_scan_finds_a_change(code):
  assert len(scan(code)) == 1


def test_the_scan_allows_a_patch_its_helpers_and_a_change_to_an_instance():
  assert not scan("""
    def _helper():
      keras.Model.fit = fit

    @patching.changes("keras.Model.fit")
    def mend():
      _helper()

    layer = keras.layers.Dense(1)
    layer.trainable = False
  """)
