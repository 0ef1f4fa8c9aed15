"""A function under test, as a map from named float arrays to float outputs."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Iterable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons.compat import models as compat


def is_float(value: Any) -> bool:
  return tf.is_tensor(value) and tf.as_dtype(value.dtype).is_floating


def _is_complex(value: Any) -> bool:
  return tf.is_tensor(value) and tf.as_dtype(value.dtype).is_complex


def as_tensors(nest: Any) -> Any:
  """Converts a nest's arrays and variables, and leaves everything else."""

  def convert(leaf: Any) -> Any:
    is_array = isinstance(leaf, (np.ndarray, np.generic, tf.Variable))
    return tf.convert_to_tensor(leaf) if is_array else leaf

  return tf.nest.map_structure(convert, nest)


def leaves(nest: Any) -> list[Any]:
  return tf.nest.flatten(nest, expand_composites=True)


def leaf_names(name: str, nest: Any) -> list[str]:
  paths = tf.__internal__.nest.yield_flat_paths(nest, expand_composites=True)
  return [
    name + "".join(f"[{key!r}]" for key in path if str(key)[-6:] != "Tensor")
    for path in paths
  ]


def weight_name(weight: Any) -> str:
  return f"weight {getattr(weight, 'path', weight.name)!r}"


def dense(gradient: Any) -> tf.Tensor | None:
  return None if gradient is None else tf.convert_to_tensor(gradient)


@contextlib.contextmanager
def restoring(variables: Iterable[Any]) -> Iterator[None]:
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

  def __init__(self, fn: Callable[..., Any], arguments: Sequence[Any]) -> None:
    self._fn, self._arguments = fn, as_tensors(list(arguments))
    flat = leaves(self._arguments)
    if any(map(_is_complex, flat)):
      raise ValueError("Pass a complex array as its real and imaginary parts.")
    # A tensor that is passed twice is two arguments.
    self.sources = [tf.identity(leaf) for leaf in flat if is_float(leaf)]
    self._argument_count = len(self.sources)
    names = [
      name
      for place, argument in enumerate(self._arguments)
      for name in leaf_names(f"argument {place}", argument)
    ]
    self.names = [name for name, leaf in zip(names, flat) if is_float(leaf)]
    self.outputs: Callable[[], list[tf.Tensor]] = self._call

    with tf.GradientTape() as tape:
      outputs = self._call()
    # The tape misses a weight whose gradient is missing.
    found = [*tape.watched_variables(), *getattr(fn, "trainable_weights", ())]
    for weight in {id(w.handle): w for w in found}.values():
      if is_float(compat.variable(weight)):
        self.sources.append(compat.variable(weight))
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
  def moved(self, place: int, value: np.ndarray) -> Iterator[None]:
    """Gives a source another value for a while."""
    source = self.sources[place]
    value = value.astype(tf.as_dtype(source.dtype).as_numpy_dtype)
    if place >= self._argument_count:
      with restoring([source]):
        source.assign(value)
        yield
      return
    self.sources[place] = tf.constant(value)
    try:
      yield
    finally:
      self.sources[place] = source

  def gradient(
    self, place: int, upstream: Sequence[tf.Tensor]
  ) -> tf.Tensor | None:
    """Returns a source's gradient, given those of the outputs."""
    with tf.GradientTape() as tape:
      tape.watch(self.sources[place])
      outputs = self.outputs()
    return dense(tape.gradient(outputs, self.sources[place], list(upstream)))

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
