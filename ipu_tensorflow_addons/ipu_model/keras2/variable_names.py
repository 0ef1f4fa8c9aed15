"""Names a weight as Keras 2 does: `dense/kernel:0` where Keras 3 has `kernel`.

Programs match patterns against these names, to choose the weights to freeze or
to decay. The few methods of Keras that depend on the bare name still get it.
"""

from __future__ import annotations

import contextvars
from typing import Any

import keras

from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching

# Earlier releases of Keras 3 match the patterns in `_use_weight_decay` itself.
MATCHES_EXCLUSIONS_APART = hasattr(
  keras.optimizers.Optimizer, "_is_excluded_from_weight_decay"
)

_names_are_bare = contextvars.ContextVar("names_are_bare", default=False)


@patching.changes(adding=("keras.src.backend:Variable.name",), when=KERAS_3)
def include_the_layer_in_names() -> None:
  """In Keras 2, a weight's name starts with its layer's and ends in `:0`."""

  def name(variable: keras.Variable) -> str:
    path = getattr(variable, "path", None)
    return variable._name if _names_are_bare.get() or not path else f"{path}:0"

  def set_name(variable: keras.Variable, bare_name: str) -> None:
    variable._name = bare_name  # Early releases of Keras 3 set `name` itself.

  keras_internals.Variable.name = property(name, set_name)


@patching.wraps(
  "keras.src.backend:Variable._initialize",
  "keras.src.backend:Variable._initialize_with_initializer",
  "keras.optimizers.Adafactor.build",
  "keras.optimizers.Optimizer._is_excluded_from_weight_decay"
  if MATCHES_EXCLUSIONS_APART
  else "keras.optimizers.Optimizer._use_weight_decay",
  when=KERAS_3,
)
def keep_bare_names(
  method: patching.Function, *args: Any, **kwargs: Any
) -> Any:
  """These name a new variable after a weight, or match Keras 3's patterns.

  A new variable's name can hold neither a slash nor a colon.
  """
  token = _names_are_bare.set(True)
  try:
    return method(*args, **kwargs)
  finally:
    _names_are_bare.reset(token)
