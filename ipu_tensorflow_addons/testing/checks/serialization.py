"""Checks that a model behaves the same after a new process has loaded it."""

from __future__ import annotations

import contextlib
import inspect
import io
import json
import tempfile
from typing import Any, Dict, Iterable, Iterator, Mapping, Sequence, Tuple

import numpy as np
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._support import isolation
from ipu_tensorflow_addons._typing import Layer, Model, Nest
from ipu_tensorflow_addons.compat import models
from ipu_tensorflow_addons.testing.checks import behaviour, subject
from ipu_tensorflow_addons.testing.checks.behaviour import (
  EXPORT,
  GRADIENTS,
  OUTPUTS,
  TRAINING,
)

# Tensors by their index and name. Keras 2 lets weights share a name.
_Named = Dict[Tuple[int, str], Any]

_TIMEOUT_SECONDS = 1800
_TOLERANCES = {"float32": 1e-5, "float16": 4e-3, "bfloat16": 3e-2}
_FLOAT64_TOLERANCE = 1e-10
_STOCK_PACKAGES = ("builtins", "keras", "tensorflow", "tf_keras")
_H5_OPTIMIZER = (
  "Training fails. Keras 3 loads a stock optimizer from an h5 file without the "
  "model's variables, whatever the model. Leave h5 out of `formats`, or check "
  "a model that is not compiled."
)
_GRADIENT_WAS_LOST = (
  "The outputs are the same, so a custom gradient was lost or replaced. It "
  "survives if the class is loaded with a `get_config` that holds all of its "
  "arguments, or if a SavedModel has "
  "tf.saved_model.SaveOptions(experimental_custom_gradients=True)."
)


def check_serialization(
  model_or_layer: Model | Layer,
  inputs: Nest,
  *,
  targets: Nest = None,
  formats: Sequence[str] | None = None,
  custom_objects: Mapping[str, Any] | None = None,
) -> list[str]:
  """Saves in each format, loads in a new process, and compares the two.

  It compares outputs, gradients, and the weights after training. The original's
  weights and optimizer are left as they were.

  Args:
    model_or_layer: A Keras model or layer, or a callable `tf.Module`.
    inputs: What to call it with: an array, or a nest of them. For a layer that
      needs several arguments, a list of them, or a dict by name.
    targets: For a compiled model's loss. By default, random numbers from 0 to 1
      in the shape of the outputs.
    formats: Some of "keras", "h5", "saved_model" and "export". By default, all
      that this Keras has for the model.
    custom_objects: For `load_model`. By default, the classes of the model's
      layers, loss and optimizer. `{}` checks that they are registered.

  Returns:
    The formats that were checked.

  Raises:
    AssertionError: With what went wrong in each format.
  """
  __tracebackhide__ = True
  with new_process() as process:
    trial = Trial(model_or_layer, inputs, targets, custom_objects)
    return trial.check(process, formats)


def new_process() -> isolation.Worker:
  """Returns a process in which trials can load their models."""
  return isolation.Worker(_TIMEOUT_SECONDS)


class Trial:
  """One model under `check_serialization`.

  Several trials can share a loading process, which is slow to start.
  """

  def __init__(
    self,
    model_or_layer: Model | Layer,
    inputs: Nest,
    targets: Nest = None,
    custom_objects: Mapping[str, Any] | None = None,
  ) -> None:
    # The other process gets lists for tuples, so this one does too.
    self._packed = json.loads(
      json.dumps(behaviour.pack(_dense_tensors(inputs)))
    )
    self._inputs = behaviour.unpack(self._packed)
    self._model = _as_model(model_or_layer, self._inputs)
    self._targets, self._custom_objects = targets, custom_objects

  @property
  def formats(self) -> list[str]:
    """The formats in which this Keras can save the model, its own first."""
    if isinstance(self._model, keras.Model):
      return [*models.formats(self._model), EXPORT]
    return [EXPORT]

  def check(
    self, process: isolation.Worker, formats: Sequence[str] | None = None
  ) -> list[str]:
    """Checks these formats, or all of them, and returns their names."""
    __tracebackhide__ = True
    offered = self.formats
    chosen = offered if formats is None else list(formats)
    if not chosen or set(chosen) - set(offered):
      raise ValueError(f"`formats` must be some of {offered}, not {formats!r}.")
    self._require_repeatability()
    trains = chosen != [EXPORT]
    job = {"inputs": self._packed}
    if trains:
      job.update(self._definitions())

    problems = {}
    with tempfile.TemporaryDirectory() as scratch:
      paths = {name: f"{scratch}/model.{name}" for name in chosen}
      for name, path in paths.items():
        problems[name] = self._save(path)
      expected = dict(self._observe(job, trains))
      for name, path in paths.items():
        problems[name] = problems[name] or _reload(process, path, job, expected)
    if any(problems.values()):
      lines = (
        f"{name}: {text or 'passed.'}" for name, text in problems.items()
      )
      raise AssertionError("\n".join(["It changes when it is saved.", *lines]))
    return chosen

  def _repeats(self, **mode: bool) -> bool:
    """Whether two calls of the model give the same outputs."""
    first, second = (
      subject.leaves(self._model(self._inputs, **mode)) for _ in range(2)
    )
    expected = _named(["an output"] * len(first), first)
    return not _difference(expected, second, _tolerance(first))

  def _require_repeatability(self) -> None:
    self._model(self._inputs)  # Builds it.
    with subject.restoring(self._model.variables):
      if not self._repeats():
        raise ValueError(
          "It gave two results for the same inputs, so there is nothing to "
          "compare. Fix its seeds, and check a copy that is not stateful."
        )

  def _definitions(self) -> dict[str, Any]:
    """Returns where the other process finds the classes that it needs."""
    model = self._model
    parts = [*models.layers_of(model), getattr(model, "optimizer", None)]
    parts += tf.nest.flatten(getattr(model, "loss", None))
    definitions: Any = {
      p if hasattr(p, "__qualname__") else type(p) for p in parts
    }
    own = [
      d
      for d in definitions
      if d.__module__.split(".")[0] not in _STOCK_PACKAGES
    ]
    objects = self._custom_objects
    if objects is None:
      objects = {keras.utils.get_registered_name(d): d for d in own}
    for definition in (*own, *objects.values()):
      if not behaviour.locate(definition):
        raise ValueError(
          f"A new process cannot import {definition.__qualname__}. Define it "
          "at the top level of a module other than the main script."
        )
    return {
      "imports": list(map(behaviour.locate, own)),
      "custom_objects": {k: behaviour.locate(v) for k, v in objects.items()},
    }

  def _save(self, path: str) -> str:
    """Saves the model. Returns what went wrong, or "" if nothing did."""
    try:
      if path.endswith(EXPORT):
        specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, self._inputs)
        with contextlib.redirect_stdout(io.StringIO()):
          models.export(self._model, path, specs)
      else:
        self._model.save(path)
    except Exception as error:
      return f"Saving failed. {type(error).__name__}: {error}"
    return ""

  def _observe(
    self, job: dict[str, Any], trains: bool
  ) -> Iterator[tuple[str, _Named]]:
    """Yields the tensors of each stage, computed on the original model.

    It adds to `job` what the other process needs to train in the same way.
    """
    model, inputs = self._model, self._inputs
    outputs = model(inputs)
    names = subject.leaf_names("outputs", outputs)
    yield OUTPUTS, _named(names, subject.leaves(outputs))

    named = zip(subject.leaf_names("inputs", inputs), subject.leaves(inputs))
    names = [name for name, leaf in named if subject.is_float(leaf)]
    weights = model.trainable_variables
    names += map(subject.weight_name, weights)
    yield GRADIENTS, _named(names, behaviour.gradients(model, inputs, weights))
    if not trains:
      return

    # No format keeps the position of a random generator.
    with subject.restoring(model.variables):
      job["training"] = self._repeats(training=True)
    targets = None
    if job["training"] and getattr(model, "loss", None):
      targets = (
        _random_like(outputs)
        if self._targets is None
        else _dense_tensors(self._targets)
      )
    job["targets"] = behaviour.pack(targets)
    state = [*model.variables, *models.optimizer_variables(model)]
    state += [v for metric in model.metrics for v in metric.variables]
    try:
      with subject.restoring(state):
        trained = behaviour.train(model, inputs, targets, job["training"])
    except (ValueError, tf.errors.InvalidArgumentError) as error:
      if targets is None or self._targets is not None:
        raise
      raise ValueError(
        "It does not train on random targets in the shape of its outputs. Pass "
        "`targets` that suit its loss."
      ) from error
    yield TRAINING, _named(map(subject.weight_name, model.weights), trained)


def _named(names: Iterable[str], tensors: Sequence[tf.Tensor | None]) -> _Named:
  return dict(zip(enumerate(names), tensors))


def _random_like(nest: Nest) -> Nest:
  draw = np.random.default_rng(0).random
  return tf.nest.map_structure(lambda y: tf.cast(draw(y.shape), y.dtype), nest)


def _dense_tensors(nest: Nest) -> Nest:
  tensors = subject.as_tensors(nest)
  for leaf in tf.nest.flatten(tensors):
    if not isinstance(leaf, tf.Tensor):
      raise ValueError(
        "Inputs and targets must be dense arrays, or nests of them, but one is "
        f"of type {type(leaf).__name__}."
      )
  return tensors


def _as_model(model: Model | Layer, inputs: Nest) -> Model:
  """Wraps a layer in a functional model, and returns anything else as it is."""
  if isinstance(model, keras.Model):
    return model
  if isinstance(model, keras.layers.Layer):
    symbols = tf.nest.map_structure(
      lambda x: keras.Input(tuple(x.shape[1:]), dtype=x.dtype.name), inputs
    )
    return keras.Model(symbols, _call_layer(model, symbols))
  if not callable(model) or not hasattr(model, "trainable_variables"):
    raise ValueError(
      f"Expected a Keras model or layer, or a callable tf.Module: {model!r}."
    )
  return model


def _call_layer(layer: Layer, inputs: Nest) -> Nest:
  """Passes `inputs` as one argument if `call` takes one, or else as several."""
  signature = inspect.signature(layer.call)
  with contextlib.suppress(TypeError):
    signature.bind(inputs)
    inputs = [inputs]
  if isinstance(inputs, dict):
    return layer(**inputs)
  return layer(*inputs) if isinstance(inputs, list) else layer(inputs)


def _reload(
  process: isolation.Worker,
  path: str,
  job: Mapping[str, Any],
  expected: Mapping[str, _Named],
) -> str:
  """Loads a saved model in `process`, and describes how it first differs."""
  try:
    process.call(behaviour.__name__, "load", path, job)
  except isolation.Failure as failure:
    return f"Loading failed. {failure}"
  tolerance = _tolerance(list(expected[OUTPUTS].values()))
  for stage, tensors in expected.items():
    if stage == TRAINING and path.endswith(EXPORT):  # It is for inference.
      continue
    try:
      found = process.call(behaviour.__name__, "observe", stage)
      problem = _difference(tensors, behaviour.unpack(found), tolerance)
    except isolation.Failure as failure:
      problem = str(failure)
      if path.endswith("h5") and "Unknown variable" in problem:
        return _H5_OPTIMIZER
    if problem:
      return {
        OUTPUTS: f"The outputs differ. {problem}",
        GRADIENTS: f"The gradients differ. {problem} {_GRADIENT_WAS_LOST}",
        TRAINING: f"Training differs. {problem}",
      }[stage]
  return ""


def _tolerance(outputs: Sequence[tf.Tensor]) -> float:
  return max(_TOLERANCES.get(y.dtype.name, _FLOAT64_TOLERANCE) for y in outputs)


def _largest(tensor: tf.Tensor | None) -> float:
  """Returns the largest finite magnitude in a float tensor, or else 0."""
  if tensor is None or not subject.is_float(tensor):
    return 0
  values = np.abs(np.asarray(tensor.numpy(), np.float64))
  return float(values[np.isfinite(values)].max(initial=0))


def _difference(
  expected: _Named, found: Sequence[Any], tolerance: float
) -> str:
  """Describes the first tensor that differs, or returns "" if none does."""
  if len(found) != len(expected):
    return f"There were {len(expected)} arrays, and now there are {len(found)}."
  # A gradient that should be zero holds the rounding errors of the others.
  least = max(map(_largest, expected.values()), default=0) / 100
  for ((_, name), before), after in zip(expected.items(), found):
    if before is None or after is None:
      if _largest(before) or _largest(after):
        return (
          f"For {name}, there is {'one' if before is None else 'none'} now."
        )
      continue
    if (before.shape, before.dtype) != (after.shape, after.dtype):
      return (
        f"For {name}, {before.dtype.name}{before.shape.as_list()} is now "
        f"{after.dtype.name}{after.shape.as_list()}."
      )
    old, new = np.asarray(before.numpy()), np.asarray(after.numpy())
    differs = old != new
    if subject.is_float(before):
      old, new = old.astype(np.float64), new.astype(np.float64)
      scale = max(_largest(before), least)
      limit = max(tolerance, _tolerance([before])) * scale
      differs = ~np.isclose(new, old, rtol=0, atol=limit, equal_nan=True)
    if differs.any():
      index = tuple(np.argwhere(differs)[0].tolist())
      return (
        f"For {name}, element {list(index)} was {old[index]} and is now "
        f"{new[index]}."
      )
  return ""
