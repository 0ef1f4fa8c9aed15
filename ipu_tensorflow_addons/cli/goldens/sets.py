"""Generates a set of fixtures, and checks one.

A set is a directory with a manifest, and a folder of arrays for each case of
one operation. Each folder has two parts, which are computed and judged
separately: the calculation of the outputs, and the gradient.
"""

from __future__ import annotations

import json
import math
import tempfile
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple, Sequence

import numpy as np

from ipu_tensorflow_addons._support import isolation
from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.cli.goldens import catalogue, files
from ipu_tensorflow_addons.cli.goldens.comparison import (
  Arrays,
  first_difference,
)
from ipu_tensorflow_addons.sdk import flags

PASSED, FAILED, CRASHED, NONE = "passed", "failed", "crashed", "none"
CALCULATION, GRADIENT = "calculation", "gradient"

# The worker's module, and its function for each part.
_COMPUTE = "ipu_tensorflow_addons.cli.goldens.compute"
_WRITERS = {CALCULATION: "write_outputs", GRADIENT: "write_gradients"}


class Verdict(NamedTuple):
  """What became of one part of a folder, and why if it did not pass."""

  status: str
  reason: str = ""


class Row(NamedTuple):
  """The report on one folder.

  Attributes:
    name: The folder's name.
    shapes: Those of the inputs and outputs that could be read, by name.
    verdicts: The verdict on each part.
  """

  name: str
  shapes: dict[str, tuple[int, ...]]
  verdicts: dict[str, Verdict]

  @property
  def reasons(self) -> list[str]:
    """The reasons for its failures, each given once."""
    reasons = [verdict.reason for verdict in self.verdicts.values()]
    return list(dict.fromkeys(reason for reason in reasons if reason))


def start(worker: isolation.Worker) -> dict[str, str]:
  """Starts TensorFlow in the worker, and returns its `stack` and `device`."""
  try:
    flags.check()  # Here, so that a mistake is told without waiting.
    return worker.call(_COMPUTE, "start")
  except flags.FlagsError as error:
    raise UserError(error) from None
  except isolation.Failure as failure:
    raise UserError(
      f"TensorFlow did not start. {failure}\nRun `ipu-addons doctor`."
    ) from None


def generate(
  worker: isolation.Worker, directory: Path, op: str, seed: int
) -> dict[str, Any]:
  """Writes a set into a new or empty directory, and returns its manifest."""
  if directory.is_file() or (directory.exists() and any(directory.iterdir())):
    raise UserError(f"{directory} is in use. Choose a new or empty directory.")
  computed_on = start(worker)
  result_files = _result_files(op)
  directory.mkdir(parents=True, exist_ok=True)
  with tempfile.TemporaryDirectory(dir=directory, prefix=".new-") as scratch:
    try:
      folders = worker.call(_COMPUTE, "write_inputs", op, seed, scratch)
      for name, arguments in folders.items():
        for part, writer in _WRITERS.items():
          if result_files[part]:
            worker.call(_COMPUTE, writer, op, f"{scratch}/{name}", arguments)
    except isolation.Failure as failure:
      raise UserError(f"Nothing was written. {op}: {failure}") from None
    manifest = {
      "version": files.VERSION,
      "op": op,
      "seed": seed,
      **computed_on,
      "inputs": catalogue.input_files(op),
      "outputs": result_files[CALCULATION],
      "gradients": result_files[GRADIENT],
      "folders": folders,
    }
    text = json.dumps(manifest, indent=1)
    Path(scratch, files.MANIFEST).write_text(text + "\n")
    # With the manifest first, a check notices if the rest did not follow.
    for name in (files.MANIFEST, *folders):
      Path(scratch, name).rename(directory / name)
  return manifest


def recompute(
  worker: isolation.Worker, directory: Path, contents: files.Contents
) -> Iterator[Row]:
  """Compares each folder with what this stack computes from its inputs."""
  op = contents.op

  def compute_results(name: str, part: str, inputs: Arrays) -> Arrays:
    if op == catalogue.TENSORDOT:
      _check_operands(directory / name, inputs["a"].shape, inputs["b"].shape)
    with tempfile.TemporaryDirectory() as scratch:
      for key, array in inputs.items():
        np.save(f"{scratch}/{key}.npy", array)
      worker.call(_COMPUTE, _WRITERS[part], op, scratch, contents.folders[name])
      return _read(Path(scratch), _result_files(op)[part])

  return _judge_folders(directory, contents, compute_results)


def compare(
  other: Path, directory: Path, contents: files.Contents
) -> Iterator[Row]:
  """Compares each folder with that of the same name in the set `other`.

  That set needs only the results. Any inputs that it has must be the same.
  """

  def read_results(name: str, part: str, inputs: Arrays) -> Arrays:
    folder = files.find(other, name)
    for key in inputs:
      path = files.find(folder, f"{key}.npy")
      if path.exists() and first_difference(
        inputs, _read(folder, [key]), inputs
      ):
        raise UserError(f"{path} is not the input that {directory} has.")
    return _read(folder, _result_files(contents.op)[part])

  return _judge_folders(directory, contents, read_results)


def _judge_folders(
  directory: Path,
  contents: files.Contents,
  get_results: Callable[[str, str, Arrays], Arrays],
) -> Iterator[Row]:
  """Yields a row for each folder of a set, going on after any failure.

  Args:
    directory: The set.
    contents: Its operation and its folders.
    get_results: Returns the arrays to compare with the set's, given the name
      of a folder, the part and the inputs.
  """
  for name in contents.folders:
    folder = files.find(directory, name)
    shapes: dict[str, tuple[int, ...]] = {}
    verdicts = {}
    for part, result_files in _result_files(contents.op).items():
      try:
        inputs = _read(folder, catalogue.input_files(contents.op))
        shapes.update({key: x.shape for key, x in inputs.items()})
        expected = _read(folder, result_files)
        if part == CALCULATION:
          shapes.update({key: y.shape for key, y in expected.items()})
        if expected:
          found = get_results(name, part, inputs)
          difference = first_difference(expected, found, inputs)
          verdicts[part] = Verdict(FAILED if difference else PASSED, difference)
        else:
          verdicts[part] = Verdict(NONE)
      except UserError as error:
        verdicts[part] = Verdict(FAILED, str(error))
      except isolation.Failure as failure:
        verdicts[part] = Verdict(CRASHED, str(failure))
    yield Row(name, shapes, verdicts)


def _result_files(op: str) -> dict[str, Sequence[str]]:
  """Returns the names of the arrays that each part computes."""
  outputs = catalogue.OPERATIONS[op].outputs
  return {CALCULATION: outputs, GRADIENT: catalogue.gradient_files(op)}


def _check_operands(folder: Path, a: Sequence[int], b: Sequence[int]) -> None:
  """Refuses shapes that tensordot cannot multiply, or not within the limit."""
  operands = f"a.npy {a} and b.npy {b} in {folder}"
  if min(len(a), len(b)) < 2 or a[-2] != b[-2]:
    raise UserError(f"{operands} must agree in their last axis but one.")
  product_shape = [*a[:-2], a[-1], *b[:-2], b[-1]]
  if math.prod(product_shape) * np.dtype(np.float32).itemsize > files.MAX_BYTES:
    raise UserError(f"The product of {operands} is too large.")


def _read(folder: Path, names: Sequence[str]) -> Arrays:
  return {name: files.read_array(folder, name) for name in names}
