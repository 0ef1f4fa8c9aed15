"""Models `keras.ipu.PipelineStage`, the scope that gives layers their stage."""

from __future__ import annotations

import contextlib
import threading
from typing import Any, Callable, Iterator

from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.ipu_model.ipu import ipu_strategy

_ATTRIBUTE = "_ipu_stage"


class _Scope(threading.local):
  stage: int | None = None


_scope = _Scope()


class PipelineStage:
  """A scope that puts the layers made or called inside on a pipeline stage."""

  def __init__(self, stage: int) -> None:
    self._stage = stage

  def __enter__(self) -> PipelineStage:
    if self._stage < 0:
      raise ValueError(
        f"{self._stage} is not a valid pipeline stage. The first is 0."
      )
    if not isinstance(ipu_strategy.current(), ipu_strategy.IPUStrategyV1):
      raise RuntimeError(
        "PipelineStage may only be used in an IPUStrategy's scope."
      )
    if _scope.stage is not None:
      raise RuntimeError("Pipeline stages must not be nested.")
    _scope.stage = self._stage
    return self

  def __exit__(self, *exception: object) -> None:
    _scope.stage = None


def current_stage() -> int | None:
  """Returns the stage of the open scope, or None if there is none."""
  return _scope.stage


def stage_made_in(*layers_or_nodes: object) -> int | None:
  """Returns the stage of the first of these that was made in a scope."""
  for candidate in layers_or_nodes:
    if _ATTRIBUTE in vars(candidate):
      return vars(candidate)[_ATTRIBUTE]
  return None


@contextlib.contextmanager
def suspended() -> Iterator[None]:
  """Closes the open scope for a while, so a nested model can open its own."""
  stage, _scope.stage = _scope.stage, None
  try:
    yield
  finally:
    _scope.stage = stage


@patching.wraps(
  "keras.Operation.__init__" if KERAS_3 else "keras.layers.Layer.__init__",
  "keras.src.engine.node:Node.__init__",
)
def remember_stage(
  init: Callable[..., None], layer_or_node: object, /, *args: Any, **kwargs: Any
) -> None:
  """A layer, or a call of one, is on the stage in whose scope it was made."""
  init(layer_or_node, *args, **kwargs)
  if _scope.stage is not None:
    vars(layer_or_node)[_ATTRIBUTE] = _scope.stage
