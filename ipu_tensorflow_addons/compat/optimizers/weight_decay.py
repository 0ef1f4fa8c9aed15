"""Keras 3's weight decay, for optimizers that may use its names themselves.

Keras 2 has no `weight_decay`, so a subclass may keep an attribute of that name
and apply it in its own hooks. Keras 3 must not then apply it again.
"""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Iterator, Sequence

from tensorflow import keras

from ipu_tensorflow_addons import _typing

# A subclass that overrides one of these can apply a decay of its own.
_STEP_HOOKS = {
  "_prepare_local",
  "_resource_apply_dense",
  "_resource_apply_sparse",
  "_transform_gradients",
  "apply_gradients",
  "minimize",
}
# The key of the exclusions in a config.
_EXCLUSIONS = "weight_decay_exclusions"


class _CallablePatterns(list):
  """A list of patterns that is also Keras 3's method of the same name."""

  def __init__(
    self, patterns: Sequence[str] | None, optimizer: _typing.Optimizer
  ) -> None:
    super().__init__(patterns or ())
    self._optimizer = optimizer

  def __call__(
    self,
    var_list: Sequence[_typing.Variable] | None = None,
    var_names: Sequence[str] | None = None,
  ) -> None:
    WithWeightDecay.exclude_from_weight_decay(
      self._optimizer, var_list, var_names
    )


def with_exclusion_method(
  patterns: Sequence[str] | None, optimizer: _typing.Optimizer
) -> Any:
  """Returns the patterns as a list that can be called as Keras 3's method.

  `exclude_from_weight_decay` is a list on LAMB, and a method in Keras 3.
  """
  return _CallablePatterns(patterns, optimizer)


def watch_constructor(cls: Any) -> None:
  """Wraps a class's constructor, to learn whether it decays weights itself.

  It does if the constructor sets `weight_decay`, and the class or one of its
  subclasses overrides a hook of the step.
  """
  construct = vars(cls).get("__init__")
  if construct is None:
    return

  @functools.wraps(construct)
  def init(self: Any, *args: Any, **kwargs: Any) -> None:
    construct(self, *args, **kwargs)
    attributes, classes = self.__dict__, type(self).__mro__
    up_to_cls = classes[: classes.index(cls) + 1]
    value = attributes.get("weight_decay")
    if value is not attributes.get("_seen_weight_decay"):
      attributes["_seen_weight_decay"] = value
      attributes["_applies_weight_decay_itself"] = any(
        _STEP_HOOKS & set(vars(each)) for each in up_to_cls
      )

  cls.__init__ = init


def _short_path(variable: _typing.Variable) -> str:
  """Returns `LAYER/WEIGHT`, the part of a path that survives loading."""
  return "/".join(getattr(variable, "path", variable.name).split("/")[-2:])


class WithWeightDecay(keras.optimizers.Optimizer):
  """Applies `weight_decay`, and keeps its exclusions in the config."""

  _applies_weight_decay_itself = False
  _exclusions: dict[str, list[str]] | None = None
  _excluded_paths: frozenset[str] = frozenset()

  def __init_subclass__(cls, **kwargs: Any) -> None:
    super().__init_subclass__(**kwargs)
    watch_constructor(cls)

  @contextlib.contextmanager
  def _initializing_weight_decay(self) -> Iterator[None]:
    """Keeps a subclass's `weight_decay` while Keras's constructor runs."""
    earlier = self.__dict__.get("weight_decay")
    yield
    if self.weight_decay is None and earlier is not None:
      self.__dict__.update(
        weight_decay=earlier, _applies_weight_decay_itself=True
      )
    self.__dict__["_seen_weight_decay"] = self.weight_decay

  def _keras_decays(self) -> bool:
    """Returns whether applying `weight_decay` is left to Keras."""
    return not (
      self._applies_weight_decay_itself or "weight_decay" in self._hyper
    )

  def _apply_weight_decay(self, variables: Sequence[_typing.Variable]) -> None:
    if self._keras_decays():
      super()._apply_weight_decay(variables)

  def exclude_from_weight_decay(
    self,
    var_list: Sequence[_typing.Variable] | None = None,
    var_names: Sequence[str] | None = None,
  ) -> None:
    """Excludes variables as Keras does, and notes them for the config."""
    super().exclude_from_weight_decay(var_list, var_names)
    self.__dict__["_excluded_paths"] = frozenset()
    self.__dict__["_exclusions"] = {
      "paths": list(map(_short_path, var_list or ())),
      "patterns": list(var_names or ()),
    }

  def _use_weight_decay(self, variable: _typing.Variable) -> bool:
    weight = self._state.weights.get(self._var_key(variable), variable)
    if _short_path(weight) in self._excluded_paths:
      return False
    # A wrapper may call the hooks of an optimizer that it has never built.
    is_known = self._var_key(weight) in self._trainable_variables_indices
    return not is_known or super()._use_weight_decay(weight)

  def _weight_decay_config(self) -> _typing.Config:
    config = {
      "weight_decay": self.weight_decay if self._keras_decays() else None,
      _EXCLUSIONS: self._exclusions,
    }
    return {key: value for key, value in config.items() if value is not None}

  @classmethod
  def from_config(
    cls, config: _typing.Config, custom_objects: dict[str, Any] | None = None
  ) -> _typing.Optimizer:
    config = dict(config)
    exclusions = config.pop(_EXCLUSIONS, None)
    optimizer = super().from_config(config, custom_objects)
    if exclusions:
      WithWeightDecay.exclude_from_weight_decay(
        optimizer, var_names=exclusions["patterns"]
      )
      vars(optimizer).update(
        _exclusions=exclusions, _excluded_paths=frozenset(exclusions["paths"])
      )
    return optimizer
