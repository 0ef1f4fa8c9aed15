"""Compiled kernels whose gradients are written by hand."""

from __future__ import annotations

import functools
from typing import Any, Callable, Hashable, Protocol, Sequence

import tensorflow as tf
from tensorflow.python.saved_model import save_context

from ipu_tensorflow_addons.backends.portable import autodiff, compilation


class Kernel(Hashable, Protocol):
  """One function of nests of tensors, in two forms. Equal ones share code."""

  def plain(self, inputs: Any, constants: Any) -> Any:
    """Returns the outputs, in a way that TensorFlow can differentiate."""

  def forward(self, inputs: Any, constants: Any) -> tuple[Any, Any]:
    """Returns the outputs, and what `backward` needs besides."""

  def backward(
    self, inputs: Any, constants: Any, kept: Any, d_outputs: Any
  ) -> Any:
    """Returns the gradient of each of the inputs."""


def _pullback(
  function: Callable[..., Sequence[tf.Tensor]],
  inputs: Sequence[tf.Tensor],
  d_outputs: Sequence[tf.Tensor],
) -> list[tf.Tensor]:
  """Returns TensorFlow's own gradient of `function(*inputs)`."""
  inputs = list(map(tf.identity, inputs))  # One tensor may be two inputs.
  # A tape would record nothing while forward mode is transposing a gradient.
  gradients = tf.gradients(
    list(function(*inputs)),
    inputs,
    list(d_outputs),
    stop_gradients=inputs,
    unconnected_gradients="zero",
  )
  return list(map(tf.convert_to_tensor, gradients))


def _sealed(function: Callable[..., Any], *arguments: Any) -> Any:
  """Keeps TensorFlow from differentiating a call, which XLA could not take."""

  def stopped(nest: Any) -> Any:
    return tf.nest.map_structure(
      lambda part: None if part is None else tf.stop_gradient(part), nest
    )

  return stopped(compilation.call(function, *stopped(arguments)))


@functools.lru_cache(maxsize=None)
def _canonical(kernel: Kernel) -> Kernel:
  """The methods of equal kernels are not equal, so they could not share."""
  return kernel


@functools.lru_cache(maxsize=None)
def _outputs_only(kernel: Kernel) -> Callable[..., Any]:
  return lambda *arguments: (kernel.forward(*arguments)[0], None)


def _gradient(
  kernel: Kernel, inputs: Any, constants: Any, kept: Any, d_outputs: Any
) -> list[tf.Tensor]:
  # A second derivative can reach only the tensors of the first one's graph.
  inputs, constants = tf.nest.map_structure(tf.identity, (inputs, constants))
  count = len(tf.nest.flatten(inputs))

  def plain(*flat: tf.Tensor) -> list[tf.Tensor]:
    nested = tf.nest.pack_sequence_as(inputs, flat)
    return tf.nest.flatten(kernel.plain(nested, constants))

  def plain_backward(*both: tf.Tensor) -> list[tf.Tensor]:
    return _pullback(plain, both[:count], both[count:])

  @tf.custom_gradient
  def backward(*both: tf.Tensor) -> Any:
    known = (
      _sealed(kernel.forward, inputs, constants)[1] if kept is None else kept
    )
    d_inputs = _sealed(kernel.backward, inputs, constants, known, d_outputs)
    return (
      tf.nest.flatten(d_inputs),
      lambda *d: _pullback(plain_backward, both, _dense(d, both[:count])),
    )

  # A SavedModel cannot hold the gradient of a gradient.
  function = plain_backward if save_context.in_save_context() else backward
  return function(*tf.nest.flatten((inputs, d_outputs)))


def compiled(kernel: Kernel, inputs: Any, constants: Any) -> Any:
  """Runs `kernel.forward`, with `kernel.backward` for its first derivative.

  Higher derivatives, and a SavedModel's gradient, come from `kernel.plain`.
  """
  kernel = _canonical(kernel)
  structure = []  # That of the outputs, once there are any.
  # With no tape, a gradient is unlikely, and keeping values for it is waste.
  first_pass = kernel.forward if autodiff.is_taped() else _outputs_only(kernel)

  @tf.custom_gradient
  def forward(*flat: tf.Tensor) -> Any:
    nested = tf.nest.pack_sequence_as(inputs, flat)
    outputs, kept = _sealed(first_pass, nested, constants)
    structure.append(outputs)

    def gradient(*given: tf.Tensor) -> list[tf.Tensor]:
      dense = _dense(given, tf.nest.flatten(outputs))
      d_outputs = tf.nest.pack_sequence_as(outputs, dense)
      return _gradient(kernel, nested, constants, kept, d_outputs)

    return tf.nest.flatten(outputs), gradient

  results = forward(*tf.nest.flatten(inputs))
  return tf.nest.pack_sequence_as(structure[0], tf.nest.flatten(results))


def _dense(
  gradients: Sequence[Any], like: Sequence[tf.Tensor]
) -> list[tf.Tensor]:
  return [
    tf.zeros_like(tensor)
    if gradient is None
    else tf.ensure_shape(tf.convert_to_tensor(gradient), tensor.shape)
    for gradient, tensor in zip(gradients, like)
  ]
