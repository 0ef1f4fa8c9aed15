"""Keras 3's weight decay, for optimizers that may use its names themselves.

Keras 2 has no `weight_decay`, so a subclass may keep an attribute of that name
and apply it in its own hooks. Keras 3 must not then apply it again.
"""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Iterator, Sequence

from tensorflow import keras

_STEP_HOOKS = {
  "_prepare_local",
  "_resource_apply_dense",
  "_resource_apply_sparse",
  "_transform_gradients",
  "apply_gradients",
  "minimize",
}
_EXCLUSIONS = "weight_decay_exclusions"


class _CallablePatterns(list):
  def __init__(self, patterns: Sequence[str] | None, optimizer: Any) -> None:
    super().__init__(patterns or ())
    self._optimizer = optimizer

  def __call__(self, var_list: Any = None, var_names: Any = None) -> None:
    WithWeightDecay.exclude_from_weight_decay(
      self._optimizer, var_list, var_names
    )


def with_exclusion_method(patterns: Any, optimizer: Any) -> Any:
  """Returns a list of the patterns that is `exclude_from_weight_decay` too."""
  return _CallablePatterns(patterns, optimizer)


def watch_constructor(cls: Any) -> None:
  """Notes if a class with its own hooks sets `weight_decay` as it is made."""
  construct = vars(cls).get("__init__")
  if construct is None:
    return

  @functools.wraps(construct)
  def init(self: Any, *args: Any, **kwargs: Any) -> None:
    construct(self, *args, **kwargs)
    attributes, classes = self.__dict__, type(self).__mro__
    value = attributes.get("weight_decay")
    if value is not attributes.get("_seen_weight_decay"):
      attributes["_seen_weight_decay"] = value
      attributes["_applies_weight_decay_itself"] = any(
        _STEP_HOOKS & set(vars(c)) for c in classes[: classes.index(cls) + 1]
      )

  cls.__init__ = init


def _short_path(variable: Any) -> str:
  """Returns the names of a weight and its layer, which loading keeps."""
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
    """Surrounds Keras's constructor, which would overwrite a subclass's."""
    earlier = self.__dict__.get("weight_decay")
    yield
    if self.weight_decay is None and earlier is not None:
      self.__dict__.update(
        weight_decay=earlier, _applies_weight_decay_itself=True
      )
    self.__dict__["_seen_weight_decay"] = self.weight_decay

  def _keras_decays(self) -> bool:
    return not (
      self._applies_weight_decay_itself or "weight_decay" in self._hyper
    )

  def _apply_weight_decay(self, variables: Any) -> None:
    if self._keras_decays():
      super()._apply_weight_decay(variables)

  def exclude_from_weight_decay(
    self, var_list: Any = None, var_names: Any = None
  ) -> None:
    super().exclude_from_weight_decay(var_list, var_names)
    self.__dict__["_excluded_paths"] = frozenset()
    self.__dict__["_exclusions"] = {
      "paths": list(map(_short_path, var_list or ())),
      "patterns": list(var_names or ()),
    }

  def _use_weight_decay(self, variable: Any) -> bool:
    weight = self._state.weights.get(self._var_key(variable), variable)
    if _short_path(weight) in self._excluded_paths:
      return False
    # A wrapper may call the hooks of an optimizer that it has never built.
    is_known = self._var_key(weight) in self._trainable_variables_indices
    return not is_known or super()._use_weight_decay(weight)

  def _weight_decay_config(self) -> dict[str, Any]:
    config = {
      "weight_decay": self.weight_decay if self._keras_decays() else None,
      _EXCLUSIONS: self._exclusions,
    }
    return {key: value for key, value in config.items() if value is not None}

  @classmethod
  def from_config(cls, config: Any, custom_objects: Any = None) -> Any:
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
