"""Declares and applies changes to Keras and TensorFlow.

A patch is a decorated function. Its name is the patch's name, and the first
paragraph of its docstring is the reason for it:

  @patching.wraps("keras.layers.Layer.add_weight", when=KERAS_3)
  def accept_name_before_shape(add_weight, layer, *args, **kwargs):
    '''Keras 2 takes a weight's name first, and Keras 3 its shape.'''

Defining a patch changes nothing but `TABLE`, until it is applied. `resolve`
says how a target is written. docs/patches.md lists every patch. It is made from
the source, so write targets as plain strings.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import inspect
import types
from typing import Any, Callable, Iterator

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, tf_internals

Function = Callable[..., Any]

_PRIVATE_KERAS = "keras.src."
_ROOTS = {"keras": keras, "tensorflow": tf, "tf_internals": tf_internals}

# Every patch of the modules that have been imported, and that this stack needs.
TABLE: list[Patch] = []


@dataclasses.dataclass
class Patch:
  """A change to a library.

  Attributes:
    function: The decorated function.
    kind: Its decorator: "wraps", "adds" or "changes".
    targets: The dotted names of what it changes.
    new_targets: Those of the targets that it creates. The others must exist.
    is_needed: Whether this TensorFlow and Keras need it.
    is_temporary: Whether it holds only inside `applied`.
    is_applied: Whether `apply` has made the change.
  """

  function: Function
  kind: str
  targets: tuple[str, ...]
  new_targets: tuple[str, ...] = ()
  is_needed: bool = True
  is_temporary: bool = False
  is_applied: bool = False

  @property
  def name(self) -> str:
    return f"{self.function.__module__}.{self.function.__name__}"

  @property
  def reason(self) -> str:
    docstring = inspect.getdoc(self.function) or ""
    return " ".join(docstring.split("\n\n")[0].split())

  def apply(self) -> None:
    """Makes the change, once, for the rest of the process."""
    if self.is_applied or not self.is_needed:
      return
    self.is_applied = True
    if self.kind == "changes":
      self.function()
      return
    for owner, attribute in map(locate, self.targets):
      if self.kind == "wraps":
        wrap(owner, attribute, self.function)
      else:
        setattr(owner, attribute, self.function)

  @contextlib.contextmanager
  def applied(self, **keywords: Any) -> Iterator[None]:
    """Wraps the targets for a while. The wrapper also gets `keywords`."""
    wrapper = functools.partial(self.function, **keywords)
    with contextlib.ExitStack() as stack:
      if self.is_needed:
        for owner, attribute in map(locate, self.targets):
          stack.enter_context(wrapped(owner, attribute, wrapper))
      yield


def _declare(
  kind: str,
  targets: tuple[str, ...],
  new_targets: tuple[str, ...] = (),
  *,
  when: bool,
  temporary: bool = False,
) -> Callable[[Function], Patch]:
  def declare(function: Function) -> Patch:
    patch = Patch(
      function, kind, targets + new_targets, new_targets, when, temporary
    )
    if when:
      TABLE.append(patch)
    return patch

  return declare


def wraps(
  *targets: str, when: bool = True, temporary: bool = False
) -> Callable[[Function], Patch]:
  """Declares that `f(original, *args, **kwargs)` replaces each target.

  Args:
    *targets: The names of functions or methods.
    when: Whether this TensorFlow and Keras need the patch.
    temporary: Whether it holds only inside `Patch.applied`.
  """
  return _declare("wraps", targets, when=when, temporary=temporary)


def adds(*targets: str, when: bool = True) -> Callable[[Function], Patch]:
  """Declares that a function becomes each target, which may be a new name."""
  return _declare("adds", (), targets, when=when)


def changes(
  *targets: str,
  adding: tuple[str, ...] = (),
  when: bool = True,
  temporary: bool = False,
) -> Callable[[Function], Patch]:
  """Declares that calling a function changes the targets in some other way.

  Args:
    *targets: The existing names that it replaces or alters.
    adding: The names that it creates.
    when: Whether this TensorFlow and Keras need the patch.
    temporary: If true, `apply` skips it, and its module calls `patch.function`
      whenever the change is due.
  """
  return _declare("changes", targets, adding, when=when, temporary=temporary)


def apply(*modules: types.ModuleType) -> None:
  """Applies the lasting patches of these modules, in the order written."""
  for module in modules:
    for patch in list(TABLE):
      is_its_own = patch.function.__module__ == module.__name__
      if is_its_own and not patch.is_temporary:
        patch.apply()


def resolve(name: str) -> Any:
  """Returns what a dotted name stands for, importing modules as need be.

  Args:
    name: A name in one of these forms:

      - `keras.Model.fit` or `tensorflow.random.set_seed`, a public name. Here
        `keras` is `tf.keras`, since Keras 2's own package has another layout.
      - `keras.src.MODULE:NAME`, a private name of Keras, in whichever module
        `keras_internals.module` finds for it.
      - `tf_internals.def_function.Function`, a private name of TensorFlow.
      - Any other module's full name, and then any attributes.

  Raises:
    ImportError, AttributeError: If there is no such name.
  """
  if name.startswith(_PRIVATE_KERAS):
    module, _, path = name[len(_PRIVATE_KERAS) :].partition(":")
    value = keras_internals.module(module)
    attributes = path.split(".") if path else []
  else:
    value, attributes = _split_at_module(name.replace(":", ".").split("."))
  return functools.reduce(getattr, attributes, value)


def _split_at_module(parts: list[str]) -> tuple[Any, list[str]]:
  """Returns the module in which a name starts, and the parts that follow."""
  root, *rest = parts
  is_private = rest[:1] in (["python"], ["core"], ["compiler"])
  if root in _ROOTS and not is_private:
    return _ROOTS[root], rest
  # The longest module comes first, because a package's attribute can hide its
  # submodule, as `tensorflow.python.saved_model` does in TensorFlow 2.6.
  for length in range(len(parts), 1, -1):
    with contextlib.suppress(ModuleNotFoundError):
      return importlib.import_module(".".join(parts[:length])), parts[length:]
  return importlib.import_module(root), rest


def locate(target: str) -> tuple[Any, str]:
  """Returns the object that holds a target, and the attribute's name."""
  last = max(target.rfind("."), target.rfind(":"))
  return resolve(target[:last]), target[last + 1 :]


def wrap(owner: Any, attribute: str, wrapper: Function) -> None:
  """Replaces a function with `wrapper(original, *args, **kwargs)`.

  It is for the body of a `changes` patch, whose owners are found as it runs.
  """
  stored = inspect.getattr_static(owner, attribute, None)
  is_on_class = isinstance(owner, type)
  original = getattr(owner, attribute)
  if is_on_class and isinstance(stored, classmethod):
    original = original.__func__

  @functools.wraps(original)
  def patched(*args: Any, **kwargs: Any) -> Any:
    return wrapper(original, *args, **kwargs)

  # AutoGraph does not convert a function that has this attribute.
  vars(patched)["autograph_info__"] = None
  # Keras reads this one to learn which arguments a method takes. But Keras 3
  # would copy it, `self` and all, to its own wrapper of the bound `build`.
  if not (KERAS_3 and attribute == "build"):
    with contextlib.suppress(ValueError):  # One that is written in C has none.
      vars(patched)["__signature__"] = inspect.signature(original)
  if is_on_class and isinstance(stored, (classmethod, staticmethod)):
    setattr(owner, attribute, type(stored)(patched))
  else:
    setattr(owner, attribute, patched)


@contextlib.contextmanager
def wrapped(owner: Any, attribute: str, wrapper: Function) -> Iterator[None]:
  """Does as `wrap` inside the context, then puts back what the owner had."""
  own = vars(owner).get(attribute)
  wrap(owner, attribute, wrapper)
  try:
    yield
  finally:
    if own is None:
      delattr(owner, attribute)
    else:
      setattr(owner, attribute, own)


def on_subclass(base: Any, hook: Callable[[Any], None]) -> None:
  """Calls `hook` with each subclass of `base` that is defined from now on."""
  earlier = vars(base).get("__init_subclass__")

  def init_subclass(cls: Any, **kwargs: Any) -> None:
    if earlier:
      earlier.__func__(cls, **kwargs)
    else:
      super(base, cls).__init_subclass__(**kwargs)
    hook(cls)

  base.__init_subclass__ = classmethod(init_subclass)
