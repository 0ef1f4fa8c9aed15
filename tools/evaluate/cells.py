"""The matrix of Pythons and TensorFlows, and the result of each cell."""

from __future__ import annotations

import dataclasses
from typing import Sequence

from packaging.version import Version

from tools.evaluate import shell

LATEST = "latest"
# After a version of TensorFlow, this asks for Keras 2 in place of Keras 3.
WITH_TF_KERAS = "+tf_keras"

OK, FAIL, SKIP, KILL = "ok", "fail", "skip", "kill"
# Every reason for which a cell can end, and the status that it gives.
STATUSES = {
  "passed": OK,
  "no python": SKIP,
  "unsatisfiable": SKIP,
  "broken tensorflow": SKIP,
  "install error": FAIL,
  "import error": FAIL,
  "test failures": FAIL,
  "crash": FAIL,
  shell.TIME_LIMIT: KILL,
  shell.LOG_LIMIT: KILL,
}

# Each Python, and the first TensorFlow that gets it by default.
_PYTHONS = {"3.8": "0", "3.10": "2.8", "3.11": "2.12", "3.12": "2.16"}


@dataclasses.dataclass
class Cell:
  """A place in the matrix. It has no status until it has run.

  Attributes:
    python: The version of Python that was asked for.
    tensorflow: The version of TensorFlow that was asked for, or `LATEST`.
      `WITH_TF_KERAS` may follow it.
    status: One of the values of `STATUSES`.
    reason: One of its keys.
    detail: The last line that the deciding command printed.
    versions: Those of Python and of everything that was installed.
    seconds: How long it took.
    log: The end of its log, unless it passed.
  """

  python: str
  tensorflow: str
  status: str = ""
  reason: str = ""
  detail: str = ""
  versions: dict[str, str] = dataclasses.field(default_factory=dict)
  seconds: float = 0
  log: str = ""

  @property
  def name(self) -> str:
    return f"TensorFlow {self.tensorflow}, Python {self.python}"

  @property
  def has_tf_keras(self) -> bool:
    return self.tensorflow.endswith(WITH_TF_KERAS)

  @property
  def log_file(self) -> str:
    return f"tensorflow-{self.tensorflow}-python-{self.python}.log"


def matrix(
  pythons: Sequence[str] | None, tensorflows: Sequence[str]
) -> list[Cell]:
  """Returns a cell for each pair, or for each TensorFlow's default Python."""
  return [
    Cell(python, tensorflow)
    for tensorflow in tensorflows
    for python in pythons or [_default_python(tensorflow)]
  ]


def release(tensorflow: str) -> str:
  """Returns a cell's version of TensorFlow, without its choice of Keras."""
  return tensorflow.partition(WITH_TF_KERAS)[0]


def _default_python(tensorflow: str) -> str:
  tensorflow = release(tensorflow)
  suitable = [
    python
    for python, first in _PYTHONS.items()
    if tensorflow == LATEST or Version(tensorflow) >= Version(first)
  ]
  return suitable[-1]
