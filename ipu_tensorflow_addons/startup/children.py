"""The variables by which a process has its Python children prepared."""

from __future__ import annotations

import json
import os
import runpy
from pathlib import Path
from typing import Sequence

# Asks for the built-in model. It holds the most IPUs allowed, or 0 for any.
MODEL_IPUS = "IPU_ADDONS_MODEL_IPUS"
# Lists the files of stand-ins for C++ operations, as JSON.
_STAND_INS = "IPU_ADDONS_STAND_INS"

_SITE = str(Path(__file__).absolute().with_name("site"))


def with_hooks() -> dict[str, str]:
  """Returns the variable that makes a Python install `hooks` as it starts."""
  path = os.environ.get("PYTHONPATH")
  others = (
    [entry for entry in path.split(":") if entry != _SITE] if path else []
  )
  return {"PYTHONPATH": ":".join([_SITE, *others])}


def with_model(ipus: int | None = None) -> dict[str, str]:
  """Returns the variables that give a Python the built-in model.

  Args:
    ipus: A configuration that asks for more IPUs than this is refused.
  """
  return {**with_hooks(), MODEL_IPUS: str(ipus or 0)}


def with_stand_ins(files: Sequence[Path]) -> dict[str, str]:
  """Returns the variable that has `load_stand_ins` run these files, if any."""
  paths = [str(file.absolute()) for file in files]
  return {_STAND_INS: json.dumps(paths)} if paths else {}


def load_stand_ins() -> None:
  """Runs the files that `ipu-addons run --ops` has named."""
  for path in json.loads(os.environ.get(_STAND_INS, "[]")):
    runpy.run_path(path)
