"""Sets a Keras 3 layer's weights as soon as the layer has made them."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow as tf

from ipu_tensorflow_addons import _typing

# The entry of a layer's `vars` that lists what waits for it to be built.
_ACTIONS = "_after_build_actions"


def after_build(
  layer: _typing.Layer, action: Callable[[_typing.Layer], Any]
) -> None:
  """Has `action(layer)` called once, when the layer has made its weights."""
  actions = layer.__dict__.setdefault(_ACTIONS, [])
  if action not in actions:
    actions.append(action)


def run_actions(layer: _typing.Layer) -> None:
  """Calls what `after_build` was given. A layer's `_post_build` calls this."""
  for action in layer.__dict__.pop(_ACTIONS, ()):
    action(layer)


def assign_now(variable: _typing.Variable, value: _typing.TensorLike) -> None:
  """Sets a variable at once, even while Keras 3 builds a model symbolically.

  There `variable.assign` has no lasting effect, and a new variable has no
  storage until the build ends.
  """
  with tf.init_scope():
    tensor = tf.cast(value, variable.dtype)
    if isinstance(variable, tf.Variable):
      variable.assign(tensor)
    elif variable._value is None:
      variable._initializer = lambda shape, dtype: tensor
    else:
      variable._value.assign(tensor)
