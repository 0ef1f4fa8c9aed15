"""Computes fixtures on the device. It runs in a process of its own."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path
from typing import Any, Callable, Iterable, Mapping

# First, for its check of TensorFlow and Keras.
import ipu_tensorflow_addons.compat  # noqa: F401

# isort: split
import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons import ipu_model
from ipu_tensorflow_addons._support import limits
from ipu_tensorflow_addons.cli.goldens import catalogue, kernels
from ipu_tensorflow_addons.sdk import flags, hardware, stack
from ipu_tensorflow_addons.testing import device, placement

MAX_BYTES = 4 * 2**30  # For one calculation.


@functools.lru_cache(maxsize=None)
def start() -> list[str]:
  """Chooses the device. Returns the lines that name it and the stack."""
  flags.check()
  if flags.use_ipu_model():
    ipu_model.install()
  elif stack.has_sdk() and hardware.count_ipus():
    placement.claim_ipus(1)
  return placement.header()


def _run(function: Callable[..., Any], *inputs: Any) -> Any:
  """Runs on the device. Small inputs can ask for more memory than there is."""
  tf.zeros(1) + 1  # Its threads start, and their stacks are not the fixture's.
  # Poplar's compiler needs many gigabytes, whatever the inputs are.
  has_sdk = stack.has_sdk()
  with contextlib.nullcontext() if has_sdk else limits.memory(MAX_BYTES):
    return device.run(function, *inputs)


def _save(folder: Path, arrays: Iterable[tuple[str, Any]]) -> None:
  folder.mkdir(exist_ok=True)
  for name, array in arrays:
    np.save(folder / f"{name}.npy", array)


def _load(folder: str, names: Iterable[str]) -> dict[str, np.ndarray]:
  return {name: np.load(Path(folder, f"{name}.npy")) for name in names}


def draw(op: str, seed: int, directory: str) -> dict[str, Any]:
  """Writes each folder's inputs. Returns the arguments of each."""
  if op == catalogue.TENSORDOT:
    folders = dict(kernels.tensordot_inputs(seed))
    for name, inputs in folders.items():
      _save(Path(directory, name), inputs.items())
    return {name: {} for name in folders}
  state, cases = np.random.RandomState(seed), catalogue.OPERATIONS[op].cases
  for name, case in cases.items():
    inputs = {
      key: value(state) if callable(value) else np.array(value, np.int32)
      for key, value in case.inputs.items()
    }
    if upstream := catalogue.upstream_file(op):
      tensors = tf.nest.map_structure(tf.constant, inputs)
      shape = _outputs(op, tensors, case.arguments)[0].shape
      inputs[upstream] = state.standard_normal(shape).astype(np.float32)
    _save(Path(directory, name), inputs.items())
  return {name: case.arguments for name, case in cases.items()}


def _outputs(
  op: str, inputs: Mapping[str, tf.Tensor], arguments: Mapping[str, Any]
) -> list[tf.Tensor]:
  return tf.nest.flatten(getattr(kernels, op)(**inputs, **arguments))


def calculation(op: str, folder: str, arguments: Mapping[str, Any]) -> None:
  """Writes the outputs beside the inputs."""
  start()
  operation = catalogue.OPERATIONS[op]
  outputs = _run(
    lambda inputs: _outputs(op, inputs, arguments),
    _load(folder, operation.inputs),
  )
  _save(Path(folder), zip(operation.outputs, outputs))


def gradient(op: str, folder: str, arguments: Mapping[str, Any]) -> None:
  """Writes the gradients beside the inputs."""
  start()
  operation, upstream = catalogue.OPERATIONS[op], catalogue.upstream_file(op)

  def differentiate(inputs: dict[str, tf.Tensor], *dldy: tf.Tensor) -> Any:
    sources = [inputs[name] for name in operation.differentiated]
    with tf.GradientTape() as tape:
      tape.watch(sources)
      y = _outputs(op, inputs, arguments)[0]
    # With no gradient of its own, y has that of its sum.
    return list(map(tf.convert_to_tensor, tape.gradient(y, sources, *dldy)))

  dldy = _load(folder, [upstream] if upstream else []).values()
  gradients = _run(differentiate, _load(folder, operation.inputs), *dldy)
  _save(Path(folder), zip(catalogue.gradient_files(op), gradients))
