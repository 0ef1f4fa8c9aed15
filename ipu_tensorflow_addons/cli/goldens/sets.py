"""Generates a set of fixtures, and checks one."""

from __future__ import annotations

import json
import math
import tempfile
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from ipu_tensorflow_addons._support import isolation
from ipu_tensorflow_addons.cli.goldens import catalogue, files
from ipu_tensorflow_addons.cli.goldens.files import GoldensError

PASSED, FAILED, CRASHED, NONE = "passed", "failed", "crashed", "none"
CALCULATION, GRADIENT = "calculation", "gradient"

_COMPUTE = "ipu_tensorflow_addons.cli.goldens.compute"
_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-9}  # By the bytes in a float.

_Arrays = Mapping[str, np.ndarray]


class Verdict(NamedTuple):
  status: str
  reason: str = ""


class Row(NamedTuple):
  """What became of a folder's calculation and gradient."""

  name: str
  shapes: dict[str, tuple[int, ...]]
  verdicts: dict[str, Verdict]


def start(worker: isolation.Worker) -> list[str]:
  """Returns the lines that name the stack and the device."""
  try:
    return worker.call(_COMPUTE, "start")
  except isolation.Failure as failure:
    raise GoldensError(
      f"TensorFlow did not start. {failure}\nRun `ipu-addons doctor`."
    ) from None


def _parts(op: str) -> dict[str, Sequence[str]]:
  outputs = catalogue.OPERATIONS[op].outputs
  return {CALCULATION: outputs, GRADIENT: catalogue.gradient_files(op)}


def _inputs(op: str) -> list[str]:
  names = [*catalogue.OPERATIONS[op].inputs, catalogue.upstream_file(op)]
  return [name for name in names if name]


def generate(
  worker: isolation.Worker, directory: Path, op: str, seed: int
) -> dict[str, Any]:
  """Writes a set into a new or empty directory. Returns its manifest."""
  if directory.is_file() or (directory.exists() and any(directory.iterdir())):
    raise GoldensError(
      f"{directory} is in use. Choose a new or empty directory."
    )
  header = dict(line.split(": ", 1) for line in start(worker))
  directory.mkdir(parents=True, exist_ok=True)
  with tempfile.TemporaryDirectory(dir=directory, prefix=".new-") as scratch:
    try:
      folders = worker.call(_COMPUTE, "draw", op, seed, scratch)
      for name, arguments in folders.items():
        for part in (part for part, names in _parts(op).items() if names):
          worker.call(_COMPUTE, part, op, f"{scratch}/{name}", arguments)
    except isolation.Failure as failure:
      raise GoldensError(f"Nothing was written. {op}: {failure}") from None
    manifest = {
      "version": files.VERSION,
      "op": op,
      "seed": seed,
      **header,
      "inputs": _inputs(op),
      "outputs": _parts(op)[CALCULATION],
      "gradients": _parts(op)[GRADIENT],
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

  def results(name: str, part: str, inputs: _Arrays) -> _Arrays:
    if contents.op == catalogue.TENSORDOT:
      _require_fit(directory / name, inputs["a"].shape, inputs["b"].shape)
    with tempfile.TemporaryDirectory() as scratch:
      for key, array in inputs.items():
        np.save(f"{scratch}/{key}.npy", array)
      worker.call(_COMPUTE, part, contents.op, scratch, contents.folders[name])
      return _read(Path(scratch), _parts(contents.op)[part])

  return _rows(directory, contents, results)


def compare(
  other: Path, directory: Path, contents: files.Contents
) -> Iterator[Row]:
  """Compares each folder with another implementation's, of the same name."""

  def results(name: str, part: str, inputs: _Arrays) -> _Arrays:
    folder = files.find(other, name)
    for key in inputs:
      path = files.find(folder, f"{key}.npy")
      if path.exists() and _difference(inputs, _read(folder, [key]), inputs):
        raise GoldensError(f"{path} is not the input that {directory} has.")
    return _read(folder, _parts(contents.op)[part])

  return _rows(directory, contents, results)


def _require_fit(folder: Path, a: Sequence[int], b: Sequence[int]) -> None:
  operands = f"a.npy {a} and b.npy {b} in {folder}"
  if min(len(a), len(b)) < 2 or a[-2] != b[-2]:
    raise GoldensError(f"{operands} must agree in their last axis but one.")
  if 4 * math.prod([*a[:-2], a[-1], *b[:-2], b[-1]]) > files.MAX_BYTES:
    raise GoldensError(f"The product of {operands} is too large.")


def _read(folder: Path, names: Sequence[str]) -> _Arrays:
  return {name: files.read_array(folder, name) for name in names}


def _rows(
  directory: Path,
  contents: files.Contents,
  results: Callable[[str, str, _Arrays], _Arrays],
) -> Iterator[Row]:
  for name in contents.folders:
    row, folder = Row(name, {}, {}), files.find(directory, name)
    for part, names in _parts(contents.op).items():
      try:
        inputs = _read(folder, _inputs(contents.op))
        row.shapes.update({key: array.shape for key, array in inputs.items()})
        expected = _read(folder, names)
        if part == CALCULATION:
          row.shapes.update({key: y.shape for key, y in expected.items()})
        if not names:
          row.verdicts[part] = Verdict(NONE)
        elif why := _difference(expected, results(name, part, inputs), inputs):
          row.verdicts[part] = Verdict(FAILED, why)
        else:
          row.verdicts[part] = Verdict(PASSED)
      except GoldensError as error:
        row.verdicts[part] = Verdict(FAILED, str(error))
      except isolation.Failure as failure:
        row.verdicts[part] = Verdict(CRASHED, str(failure))
    yield row


def _size(array: np.ndarray) -> float:
  finite = array[np.isfinite(array)].astype(np.float64)
  return float(np.sqrt(np.square(finite).sum() / max(finite.size, 1)))


def _difference(expected: _Arrays, found: _Arrays, inputs: _Arrays) -> str:
  floats = [x for x in inputs.values() if x.dtype.kind == "f"]
  # A sum that cancels keeps the rounding errors of its terms.
  term_size = math.prod(min(1, _size(x)) for x in floats)
  for name, array in found.items():
    wanted = expected[name]
    if array.shape != wanted.shape:
      return f"{name} has shape {array.shape}, and the set has {wanted.shape}."
    tolerance = 0.0
    if wanted.dtype.kind == "f":
      tolerance = _TOLERANCES[min(8, *(x.itemsize for x in (wanted, *floats)))]
    floor = tolerance * max(_size(wanted), term_size)
    wide = array.astype(np.float64), wanted.astype(np.float64)
    wrong = ~np.isclose(*wide, rtol=tolerance, atol=floor, equal_nan=True)
    if wrong.any():
      index = tuple(np.argwhere(wrong)[0].tolist())
      return (
        f"{name} differs in {wrong.sum()} of {wrong.size} elements. At "
        f"{list(index)} it is {array[index]}, and the set has {wanted[index]}."
      )
  return ""
