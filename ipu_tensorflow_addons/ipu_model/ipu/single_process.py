"""`popdist` as it is without `poprun`, and a `libpvti` that traces nothing."""

from __future__ import annotations

import contextlib
from typing import Any, Callable

from ipu_tensorflow_addons.ipu_model import unmodelled

_POPDIST_ANSWERS = {
  "getInstanceIndex": 0,
  "getLocalInstanceIndex": 0,
  "getNumInstances": 1,
  "getNumIpusPerReplica": 1,
  "getNumLocalReplicas": 1,
  "getNumTotalReplicas": 1,
  "getReplicaIndexOffset": 0,
  "init": None,
  "isBackendInitialized": False,
  "isPopdistEnvSet": False,
  "isUniformReplicasPerInstance": True,
  "synchronize": None,
}


class _Silent(contextlib.nullcontext):
  """Accepts any arguments and any method call, and does nothing."""

  def __init__(self, *_args: Any, **_kwargs: Any) -> None:
    super().__init__()

  begin = end = event = staticmethod(lambda *_args, **_kwargs: None)

  def __getattr__(self, name: str) -> Any:
    if name.startswith("_"):
      raise AttributeError(name)
    return _Silent


def _answer(value: Any) -> Callable[..., Any]:
  return lambda *_args, **_kwargs: value


def install() -> None:
  runs = "multi-process runs"
  answers = {name: _answer(value) for name, value in _POPDIST_ANSWERS.items()}
  unmodelled.module(
    "popdist",
    runs,
    execute_on_instances=lambda instances, function, *args, **kwargs: (
      function(*args, **kwargs) if 0 in instances else None
    ),
    **answers,
  )
  unmodelled.module("popdist.tensorflow", runs)
  unmodelled.module(
    "libpvti",
    "reading traces",
    **dict.fromkeys(["Graph", "Tracepoint", "createTraceChannel"], _Silent),
    instrument_fn=_answer(lambda function: function),
    checkTraceChannel=_answer(False),
    closeTrace=_answer(None),
    enableTraceChannel=_answer(None),
    disableTraceChannel=_answer(None),
  )
