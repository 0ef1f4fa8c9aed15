"""Presents a function under test as named float inputs and float outputs."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Iterable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest, Variable
from ipu_tensorflow_addons.compat import models, tf_internals


def is_float(value: Any) -> bool:
  return tf.is_tensor(value) and tf.as_dtype(value.dtype).is_floating


def _is_complex(value: Any) -> bool:
  return tf.is_tensor(value) and tf.as_dtype(value.dtype).is_complex


def as_tensors(nest: Nest) -> Nest:
  """Converts a nest's arrays and variables, and leaves everything else."""

  def convert(leaf: Any) -> Any:
    is_array = isinstance(leaf, (np.ndarray, np.generic, tf.Variable))
    return tf.convert_to_tensor(leaf) if is_array else leaf

  return tf.nest.map_structure(convert, nest)


def leaves(nest: Nest) -> list[Any]:
  """Flattens a nest, and the sparse and ragged tensors in it."""
  return tf.nest.flatten(nest, expand_composites=True)


def leaf_names(name: str, nest: Nest) -> list[str]:
  """Returns what messages call each leaf, such as `inputs['ids'][0]`."""
  paths = tf_internals.yield_flat_paths(nest, expand_composites=True)
  names = []
  for path in paths:
    # A path into a sparse or ragged tensor has the name of its class.
    keys = [key for key in path if not str(key).endswith("Tensor")]
    names.append(name + "".join(f"[{key!r}]" for key in keys))
  return names


def weight_name(weight: Variable) -> str:
  return f"weight {getattr(weight, 'path', weight.name)!r}"


def dense(gradient: tf.Tensor | tf.IndexedSlices | None) -> tf.Tensor | None:
  return None if gradient is None else tf.convert_to_tensor(gradient)


@contextlib.contextmanager
def restoring(variables: Iterable[Variable]) -> Iterator[None]:
  """Gives the variables their present values back at the end of the block."""
  saved = [(variable, variable.numpy()) for variable in variables]
  try:
    yield
  finally:
    for variable, value in saved:
      variable.assign(value)


class Subject:
  """A function's float arguments, the weights that it reads, and its outputs.

  Attributes:
    names: What a message calls each source.
    sources: The float arguments, then the weights.
    outputs: Computes the float outputs from the sources as they are now.
  """

  def __init__(self, fn: Callable[..., Any], arguments: Sequence[Nest]) -> None:
    self._fn, self._arguments = fn, as_tensors(list(arguments))
    flat = leaves(self._arguments)
    if any(map(_is_complex, flat)):
      raise ValueError("Pass a complex array as its real and imaginary parts.")
    # A tensor that is passed twice is two arguments.
    self.sources = [tf.identity(leaf) for leaf in flat if is_float(leaf)]
    self._argument_count = len(self.sources)
    names = [
      name
      for index, argument in enumerate(self._arguments)
      for name in leaf_names(f"argument {index}", argument)
    ]
    self.names = [name for name, leaf in zip(names, flat) if is_float(leaf)]
    self.outputs: Callable[[], list[tf.Tensor]] = self._call

    with tf.GradientTape() as tape:
      outputs = self._call()
    # The tape misses a weight whose gradient is missing.
    found = [*tape.watched_variables(), *getattr(fn, "trainable_weights", ())]
    for weight in {id(w.handle): w for w in found}.values():
      if is_float(models.variable(weight)):
        self.sources.append(models.variable(weight))
        self.names.append(weight_name(weight))
    if not self.sources or not outputs:
      raise ValueError(
        "There is nothing to differentiate. `fn` must take a float array or "
        "have a weight, and return a float tensor. A Python float is constant."
      )

  def _call(self) -> list[tf.Tensor]:
    floats = iter(self.sources)
    arguments = tf.nest.map_structure(
      lambda leaf: next(floats) if is_float(leaf) else leaf,
      self._arguments,
      expand_composites=True,
    )
    results = tf.nest.map_structure(
      lambda y: dense(y) if isinstance(y, tf.IndexedSlices) else y,
      as_tensors(self._fn(*arguments)),
    )
    if any(map(_is_complex, leaves(results))):
      raise ValueError("Return a complex array's real and imaginary parts.")
    return list(filter(is_float, leaves(results)))

  @contextlib.contextmanager
  def moved(self, index: int, value: np.ndarray) -> Iterator[None]:
    """Gives an argument or a weight another value within the block."""
    source = self.sources[index]
    value = value.astype(tf.as_dtype(source.dtype).as_numpy_dtype)
    if index >= self._argument_count:
      with restoring([source]):
        source.assign(value)
        yield
      return
    self.sources[index] = tf.constant(value)
    try:
      yield
    finally:
      self.sources[index] = source

  def gradient(
    self, index: int, upstream: Sequence[tf.Tensor]
  ) -> tf.Tensor | None:
    """Returns one source's gradient, given the gradients of the outputs."""
    with tf.GradientTape() as tape:
      tape.watch(self.sources[index])
      outputs = self.outputs()
    return dense(tape.gradient(outputs, self.sources[index], list(upstream)))

  def differentiate(self, generator: np.random.Generator) -> None:
    """Replaces the outputs with the gradients of a random loss of them."""
    outputs = self.outputs
    factors = [
      tf.constant(generator.normal(size=y.shape), y.dtype) for y in outputs()
    ]

    def gradients() -> list[tf.Tensor]:
      with tf.GradientTape() as tape:
        tape.watch(self.sources)
        results = outputs()
      # A linear loss would not show how a gradient depends on its own input.
      upstream = [u * (2 + tf.tanh(y)) for u, y in zip(factors, results)]
      found = tape.gradient(results, self.sources, upstream)
      return [dense(gradient) for gradient in found if gradient is not None]

    self.outputs = gradients
