"""Runs a compiled kernel whose gradient is written by hand.

A kernel has two forms. `forward` and `backward` are fast under XLA, and give
the outputs and the first derivative. `plain` is slower, but TensorFlow can
differentiate it, so it gives the higher derivatives and those of a SavedModel.
"""

from __future__ import annotations

import functools
from typing import Callable, Hashable, Protocol, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.backends.portable import autodiff
from ipu_tensorflow_addons.backends.portable.speed import compilation
from ipu_tensorflow_addons.compat import tf_internals


class Kernel(Hashable, Protocol):
  """A function of `inputs`, which get gradients, and `constants`, which do not.

  Kernels that are equal share their compiled code.
  """

  def plain(self, inputs: Nest, constants: Nest) -> Nest:
    """Returns the outputs, in a way that TensorFlow can differentiate."""

  def forward(self, inputs: Nest, constants: Nest) -> tuple[Nest, Nest]:
    """Returns the outputs, and the residuals that `backward` needs."""

  def backward(
    self, inputs: Nest, constants: Nest, residuals: Nest, d_outputs: Nest
  ) -> Nest:
    """Returns the gradient of each of the inputs."""


def call(kernel: Kernel, inputs: Nest, constants: Nest) -> Nest:
  """Returns the outputs of `kernel.forward`, with its hand-written gradient."""
  kernel = _canonical(kernel)
  # With no tape, a gradient is unlikely, and keeping residuals for it is waste.
  if autodiff.is_taped():
    forward_pass = kernel.forward
  else:
    forward_pass = _without_residuals(kernel)
  outputs = None

  @tf.custom_gradient
  def forward(*flat_inputs: tf.Tensor) -> Nest:
    nonlocal outputs
    nested_inputs = tf.nest.pack_sequence_as(inputs, flat_inputs)
    outputs, residuals = _call_without_gradient(
      forward_pass, nested_inputs, constants
    )

    def gradient(*upstream: tf.Tensor) -> list[tf.Tensor]:
      dense = _as_dense(upstream, like=tf.nest.flatten(outputs))
      d_outputs = tf.nest.pack_sequence_as(outputs, dense)
      return _gradient(kernel, nested_inputs, constants, residuals, d_outputs)

    return tf.nest.flatten(outputs), gradient

  flat_outputs = forward(*tf.nest.flatten(inputs))
  return tf.nest.pack_sequence_as(outputs, tf.nest.flatten(flat_outputs))


@functools.lru_cache(maxsize=None)
def _canonical(kernel: Kernel) -> Kernel:
  """Returns the first kernel seen that equals this one.

  Compiled functions are cached by bound method, so equal kernels must be one
  object to share a compilation.
  """
  return kernel


@functools.lru_cache(maxsize=None)
def _without_residuals(kernel: Kernel) -> Callable[..., tuple[Nest, None]]:
  """Returns a `kernel.forward` that gives None in place of the residuals."""
  return lambda inputs, constants: (kernel.forward(inputs, constants)[0], None)


def _gradient(
  kernel: Kernel,
  inputs: Nest,
  constants: Nest,
  residuals: Nest | None,
  d_outputs: Nest,
) -> list[tf.Tensor]:
  """Returns the inputs' gradients, flat, in a form that has a gradient too."""
  # A second derivative can reach only the tensors of the first one's graph.
  inputs, constants = tf.nest.map_structure(tf.identity, (inputs, constants))
  input_count = len(tf.nest.flatten(inputs))

  def plain(*flat_inputs: tf.Tensor) -> list[tf.Tensor]:
    nested_inputs = tf.nest.pack_sequence_as(inputs, flat_inputs)
    return tf.nest.flatten(kernel.plain(nested_inputs, constants))

  # The operands of a backward pass are the inputs, and then `d_outputs`.
  def plain_backward(*operands: tf.Tensor) -> list[tf.Tensor]:
    return _pullback(plain, operands[:input_count], operands[input_count:])

  @tf.custom_gradient
  def compiled_backward(*operands: tf.Tensor) -> Nest:
    available = residuals
    if available is None:
      _, available = _call_without_gradient(kernel.forward, inputs, constants)
    d_inputs = _call_without_gradient(
      kernel.backward, inputs, constants, available, d_outputs
    )

    def second_derivative(*upstream: tf.Tensor) -> list[tf.Tensor]:
      dense = _as_dense(upstream, like=operands[:input_count])
      return _pullback(plain_backward, operands, dense)

    return tf.nest.flatten(d_inputs), second_derivative

  # A SavedModel cannot hold the gradient of a gradient.
  is_saving = tf_internals.save_context.in_save_context()
  backward = plain_backward if is_saving else compiled_backward
  return backward(*tf.nest.flatten((inputs, d_outputs)))


def _pullback(
  function: Callable[..., Sequence[tf.Tensor]],
  inputs: Sequence[tf.Tensor],
  d_outputs: Sequence[tf.Tensor],
) -> list[tf.Tensor]:
  """Returns TensorFlow's own gradient of `function(*inputs)`."""
  inputs = [tf.identity(x) for x in inputs]  # One tensor may be two inputs.
  # A tape would record nothing while forward mode is transposing a gradient.
  gradients = tf.gradients(
    list(function(*inputs)),
    inputs,
    list(d_outputs),
    stop_gradients=inputs,
    unconnected_gradients="zero",
  )
  return [tf.convert_to_tensor(gradient) for gradient in gradients]


def _call_without_gradient(
  function: Callable[..., Nest], *arguments: Nest
) -> Nest:
  """Runs `function` compiled, and keeps TensorFlow from differentiating it.

  XLA could not compile the gradient that TensorFlow would make.
  """

  def stop_gradients(tensors: Nest) -> Nest:
    return tf.nest.map_structure(
      lambda x: None if x is None else tf.stop_gradient(x), tensors
    )

  return stop_gradients(compilation.call(function, *stop_gradients(arguments)))


def _as_dense(
  gradients: Sequence[tf.Tensor | tf.IndexedSlices | None],
  like: Sequence[tf.Tensor],
) -> list[tf.Tensor]:
  """Returns gradients as tensors of the shapes of `like`, with 0 for None."""
  return [
    tf.zeros_like(tensor)
    if gradient is None
    else tf.ensure_shape(tf.convert_to_tensor(gradient), tensor.shape)
    for gradient, tensor in zip(gradients, like)
  ]
