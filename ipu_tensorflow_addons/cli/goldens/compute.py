"""Computes fixtures with TensorFlow, in a worker process.

`sets` calls the public functions by name. Arrays come and go as .npy files in a
folder, which `sets` has made.
"""

from __future__ import annotations

from pathlib import Path
from typing import Iterable, Mapping

# First, for its check of TensorFlow and Keras.
import ipu_tensorflow_addons.compat  # noqa: F401

# isort: split
import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.cli.goldens import catalogue, device, kernels
from ipu_tensorflow_addons.cli.goldens.catalogue import Arguments
from ipu_tensorflow_addons.sdk import stack


def start() -> dict[str, str]:
  """Chooses the device, and returns the names of it and of the stack."""
  return {"stack": stack.describe(), "device": device.choose().description}


def write_inputs(op: str, seed: int, directory: str) -> dict[str, Arguments]:
  """Makes a folder of random inputs for each case of an operation.

  Returns:
    The operation's arguments for each folder, by the folder's name.
  """
  if op == catalogue.TENSORDOT:
    folders = dict(kernels.tensordot_inputs(seed))
    for name, operands in folders.items():
      _save(Path(directory, name), operands.items())
    return {name: {} for name in folders}
  random = np.random.RandomState(seed)
  cases = catalogue.OPERATIONS[op].cases
  for name, case in cases.items():
    inputs = {
      key: value(random) if callable(value) else np.array(value, np.int32)
      for key, value in case.inputs.items()
    }
    if upstream := catalogue.upstream_gradient_file(op):
      tensors = tf.nest.map_structure(tf.constant, inputs)
      shape = _outputs(op, tensors, case.arguments)[0].shape
      inputs[upstream] = random.standard_normal(shape).astype(np.float32)
    _save(Path(directory, name), inputs.items())
  return {name: case.arguments for name, case in cases.items()}


def write_outputs(op: str, folder: str, arguments: Arguments) -> None:
  """Computes the outputs of the inputs in a folder, and writes them there."""
  operation = catalogue.OPERATIONS[op]
  outputs = device.run(
    lambda inputs: _outputs(op, inputs, arguments),
    _load(folder, operation.inputs),
  )
  _save(Path(folder), zip(operation.outputs, outputs))


def write_gradients(op: str, folder: str, arguments: Arguments) -> None:
  """Computes the gradients of the inputs in a folder, and writes them there."""
  operation = catalogue.OPERATIONS[op]
  upstream = catalogue.upstream_gradient_file(op)

  def differentiate(arrays: Mapping[str, tf.Tensor]) -> list[tf.Tensor]:
    inputs = {name: arrays[name] for name in operation.inputs}
    sources = [inputs[name] for name in operation.differentiated]
    with tf.GradientTape() as tape:
      tape.watch(sources)
      y = _outputs(op, inputs, arguments)[0]
    # With no upstream gradient, these are the gradients of the sum of y.
    dldy = arrays[upstream] if upstream else None
    gradients = tape.gradient(y, sources, output_gradients=dldy)
    return [tf.convert_to_tensor(gradient) for gradient in gradients]

  arrays = _load(folder, catalogue.input_files(op))
  gradients = device.run(differentiate, arrays)
  _save(Path(folder), zip(catalogue.gradient_files(op), gradients))


def _outputs(
  op: str, inputs: Mapping[str, tf.Tensor], arguments: Arguments
) -> list[tf.Tensor]:
  kernel = getattr(kernels, op)
  return tf.nest.flatten(kernel(**inputs, **arguments))


def _save(folder: Path, arrays: Iterable[tuple[str, TensorLike]]) -> None:
  folder.mkdir(exist_ok=True)
  for name, array in arrays:
    np.save(folder / f"{name}.npy", array)


def _load(folder: str, names: Iterable[str]) -> dict[str, np.ndarray]:
  return {name: np.load(Path(folder, f"{name}.npy")) for name in names}
