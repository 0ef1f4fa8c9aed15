"""Checks the parts of an export for serving, joins them, and saves them."""

from __future__ import annotations

import gc
import inspect
import os
import tempfile
from pathlib import Path
from typing import Any, Callable, NamedTuple, Optional, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.ipu_model.runtime import tracing, variables

Signature = Optional[Sequence[tf.TensorSpec]]


class Part(NamedTuple):
  """One of the functions of an export.

  Attributes:
    function: It takes the flat results of the one before.
    specs: Those of its arguments, with their names.
    role: The name of the argument that gave it.
  """

  function: Callable[..., Nest]
  specs: Sequence[tf.TensorSpec]
  role: str


def check_directory(directory: str, purges: bool) -> None:
  if os.path.isdir(directory) and os.listdir(directory) and not purges:
    raise ValueError(
      f'Directory "{directory}" is not empty. Choose another, or pass '
      "purge_export_dir=True."
    )


def parts(
  steps: Sequence[tuple[Any, Signature, str]],
  dataset: tf.data.Dataset | None = None,
  fixed_inputs: int = 0,
) -> list[Part]:
  """Returns the parts that are there, each with its signature.

  Args:
    steps: Each function or None, with the signature given for it and its role.
    dataset: Gives the first one's signature.
    fixed_inputs: How many leading arguments of "predict_step" are not inputs.
  """
  if dataset is not None and not isinstance(dataset, tf.compat.v2.data.Dataset):
    raise TypeError(
      f"input_dataset should be an instance of tf.Dataset, but is {dataset!r}."
    )
  found: list[Part] = []
  for function, given, role in steps:
    if function is not None:
      skipped = fixed_inputs if role == "predict_step" else 0
      specs = _signature(
        function, given, None if found else dataset, role, skipped
      )
      found.append(Part(tracing.python_form(function), specs, role))
  return found


def save(
  chain: Sequence[Part],
  directory: str,
  output_names: str | Sequence[str] | None,
) -> Callable[..., Nest]:
  """Writes the SavedModel, and returns its function."""
  names = [output_names] if isinstance(output_names, str) else output_names
  if names is not None and not isinstance(names, list):
    raise TypeError(
      "output_names must be either a string or a list of strings."
    )
  traces = [
    tracing.trace_once(_flat(part.function), *part.specs) for part in chain
  ]
  for earlier, trace, later in zip(chain, traces, chain[1:]):
    _check_fit(earlier, trace.outputs, later)
  if names is not None and len(names) != len(traces[-1].outputs):
    raise ValueError(
      f"Length of output_names, {len(names)}, does not match the number of "
      f"outputs, {len(traces[-1].outputs)}."
    )
  frozen = [list(map(_frozen, trace.captured_inputs)) for trace in traces]

  def predict(*values: tf.Tensor) -> Nest:
    for trace, captures in zip(traces, frozen):
      handles = [getattr(value, "handle", value) for value in captures]
      call = tracing.call_with(trace, [*values, *handles])
      values = tracing.pack_results(trace, call.outputs)
    return dict(zip(names, values)) if names else list(values)

  module = tf.Module()
  module.frozen = [
    x for x in tf.nest.flatten(frozen) if isinstance(x, tf.Variable)
  ]
  module.resources = _resources_of(tf.nest.flatten(frozen))
  module.predict = tf.function(predict, chain[0].specs, autograph=False)
  _write(module, Path(directory))
  command.say(
    f"ipu-addons: {directory} is an ordinary SavedModel. It runs on a host, "
    "with only TensorFlow, and has nothing that is compiled for an IPU."
  )
  return module.predict


def _signature(
  function: Any,
  given: Signature,
  dataset: tf.data.Dataset | None,
  role: str,
  skipped: int,
) -> list[tf.TensorSpec]:
  """Returns the specs of a function's inputs, named for its parameters."""
  specs: Any = given
  if dataset is not None:
    if given is not None:
      raise ValueError(
        f"Both input_dataset and {role}_signature were given. Please pass only "
        "one of them."
      )
    element = dataset.element_spec
    inputs = element if isinstance(element, tuple) else (element,)
    specs = [*[tf.TensorSpec([])] * skipped, *inputs]
  elif given is None:
    specs = _own_signature(function, role)
  if not isinstance(specs, (list, tuple)):
    raise TypeError(f"{role}_signature must be an instance of tuple or list.")
  for spec in specs:
    if not isinstance(spec, tf.TensorSpec):
      raise TypeError(
        f"{spec!r}, for {role}, is not an instance of TensorSpec."
      )
  if not specs:
    raise ValueError(f"{role}_signature must be not empty.")
  python_function = getattr(function, "python_function", function)
  names = list(inspect.signature(python_function).parameters)
  if len(names) != len(specs):
    raise ValueError(
      f"Length of input_signature does not match the number of {role}'s "
      f"arguments: it has {len(specs)} specs for {names}."
    )
  return [
    tf.TensorSpec(x.shape, x.dtype, name) for x, name in zip(specs, names)
  ][skipped:]


def _own_signature(function: Any, role: str) -> Signature:
  advice = f"Pass {role}_signature."
  if not hasattr(function, "input_signature"):
    raise ValueError(
      f"Missing input_signature for {role}: there can be no deduction from "
      f"given function, which is not a tf.function. {advice}"
    )
  if function.input_signature is None:
    raise ValueError(
      f"Missing input_signature. Empty `input_signature` in {role}. {advice}"
    )
  return function.input_signature


def _flat(function: Callable[..., Nest]) -> Callable[..., list[tf.Tensor]]:
  return lambda *values: list(
    map(tf.convert_to_tensor, tf.nest.flatten(function(*values)))
  )


def _check_fit(
  earlier: Part, results: Sequence[tf.Tensor], later: Part
) -> None:
  if len(results) != len(later.specs):
    raise ValueError(
      f"The number of the {earlier.role} outputs does not match the number of "
      f"{later.role}'s inputs: {len(results)} and {len(later.specs)}."
    )
  for result, spec in zip(results, later.specs):
    if not spec.is_compatible_with(result):
      raise ValueError(
        f"An output of {earlier.role}, {result.dtype.name} of {result.shape}, "
        f"does not match required {spec} of {later.role}."
      )


def _frozen(captured: tf.Tensor) -> tf.Tensor | tf.Variable:
  """Returns a copy of a captured variable, or anything else as it is."""
  dtype = variables.dtype_of(captured)
  if dtype is None:
    return captured
  value = variables.read(captured)
  copy = variables.hidden(dtype, value.shape)
  copy.assign(value)
  return copy


def _resources_of(captured: Sequence[Any]) -> list[Any]:
  """Returns the lookup tables and the like whose handles are among these."""
  handles = {id(x) for x in captured if x.dtype == tf.resource}
  if not handles:
    return []
  # A handle does not know its owner, which a SavedModel must hold.
  kind = tf.saved_model.experimental.TrackableResource
  owners = [x for x in gc.get_objects() if kind in type(x).__mro__]
  return [x for x in owners if id(x._resource_handle) in handles]


def _write(module: tf.Module, directory: Path) -> None:
  """Saves a module. What was there goes only once the new files are whole."""
  directory = directory.resolve()
  directory.parent.mkdir(parents=True, exist_ok=True)
  options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
  with tempfile.TemporaryDirectory(dir=directory.parent) as scratch:
    new = Path(scratch, "new")
    tf.saved_model.save(module, str(new), module.predict, options)
    if directory.is_dir():
      directory.rename(Path(scratch, "old"))
    new.rename(directory)
