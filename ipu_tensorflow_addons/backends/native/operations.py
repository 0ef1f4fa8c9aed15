"""Runs a native kernel as an operation, which has derivatives of any order.

A kernel has a second one in the library for its first derivative. Any other
derivative is TensorFlow's own, of the kernel's plain form.
"""

from __future__ import annotations

from typing import Any, Callable, ClassVar, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends.native import library
from ipu_tensorflow_addons.backends.portable import autodiff, derivatives

PURE, STATEFUL = "IpuAddonsKernel", "IpuAddonsUpdate"

Tensors = Sequence[tf.Tensor]

_GRADIENT = "_gradient"
_KERNELS: dict[str, type[Kernel]] = {}


class Kernel:
  """A function of tensors. A subclass is a frozen dataclass of numbers.

  Its fields are the settings that the library reads, in order. An optional
  input that is not given is a scalar.

  Attributes:
    NAME: Its name in the library.
    INPUTS: How many inputs it has.
    DIFFERENTIABLE: How many of those, from the first, get gradients.
    SAVED_OUTPUTS: How many of its outputs, from the first, the gradient reads.
  """

  NAME: ClassVar[str]
  INPUTS: ClassVar[int]
  DIFFERENTIABLE: ClassVar[int]
  SAVED_OUTPUTS: ClassVar[int] = 0

  def __init_subclass__(cls) -> None:
    if hasattr(cls, "NAME"):
      _KERNELS[cls.NAME] = cls

  def plain(self, inputs: Tensors) -> Tensors:
    """Returns the outputs, in stock TensorFlow."""
    raise NotImplementedError

  def output_shapes(self, inputs: Tensors) -> Sequence[tf.TensorShape]:
    """Returns the outputs' static shapes. An update has no outputs."""
    return []

  def factor_widths(self, inputs: Tensors) -> Sequence[int]:
    """Returns the widths of any matrices that follow the gradients."""
    return []

  def finish_gradients(self, gradients: Tensors, factors: Tensors) -> Tensors:
    """Adds to the gradients the large products that are left to TensorFlow."""
    return gradients


def absent() -> tf.Tensor:
  """Returns what stands for an optional input that is not given."""
  return tf.zeros([])


def given(tensor: tf.Tensor) -> tf.Tensor | None:
  return tensor if tensor.shape.rank else None


def given_mask(mask: tf.Tensor) -> tf.Tensor | None:
  """Does as `given`, for a mask, which the library takes as floats."""
  return None if given(mask) is None else tf.cast(mask, tf.bool)


def run(kernel: Kernel, *inputs: tf.Tensor) -> Tensors:
  """Returns a kernel's outputs."""
  shapes = kernel.output_shapes(inputs)
  # With no tape a gradient is unlikely, and keeping residuals for it is waste.
  count = len(shapes) + autodiff.is_taped()
  outputs = _operation(PURE, kernel.NAME, kernel, inputs, count)[: len(shapes)]
  return _with_shapes(outputs, shapes)


def update(
  kernel: Kernel, inputs: Tensors, variables: Sequence[tf.Variable]
) -> tf.Operation:
  """Runs a kernel that changes variables, which are its last inputs."""
  handles = [variable.handle for variable in variables]
  return _operation(STATEFUL, kernel.NAME, kernel, [*inputs, *handles], 0)


def _operation(
  type_: str, name: str, kernel: Any, inputs: Tensors, outputs: int
) -> Any:
  loaded: Any = library.load()
  return getattr(loaded.ops, type_)(
    args=list(inputs),
    Tout=[tf.float32] * outputs,
    kernel=name,
    settings=[float(value) for value in vars(kernel).values()],
    shapes=[] if tf.executing_eagerly() else [x.shape for x in inputs],
    threads=library.threads(),
    instructions=library.instructions() or 0,
    name=name,
  )


def _with_shapes(tensors: Tensors, shapes: Sequence[tf.TensorShape]) -> Tensors:
  for tensor, shape in zip(tensors, shapes):
    tensor.set_shape(shape)
  return tensors


def _kernel_of(name: bytes, settings: Sequence[float]) -> tuple[Kernel, bool]:
  """Returns an operation's kernel, and whether it is that kernel's gradient."""
  forward, suffix, _ = name.decode().partition(_GRADIENT)
  return _KERNELS[forward](*settings), bool(suffix)


@tf.RegisterGradient(PURE)
def _gradient(op: tf.Operation, *upstream: Any) -> list[tf.Tensor | None]:
  kernel, is_gradient = _kernel_of(
    op.get_attr("kernel"), op.get_attr("settings")
  )
  derive = _second_derivative if is_gradient else _first_derivative
  gradients = derive(kernel, list(op.inputs), list(op.outputs), upstream)
  return [*gradients, *[None] * (len(op.inputs) - len(gradients))]


def _first_derivative(
  kernel: Kernel, inputs: Tensors, outputs: Tensors, upstream: Sequence[Any]
) -> Tensors:
  count = len(kernel.output_shapes(inputs))
  d_outputs = derivatives.dense(upstream, outputs[:count])
  if len(outputs) == count:
    outputs = _operation(PURE, kernel.NAME, kernel, inputs, count + 1)
  saved = [*outputs[: kernel.SAVED_OUTPUTS], outputs[-1]]
  widths, count = kernel.factor_widths(inputs), kernel.DIFFERENTIABLE
  operands = [*inputs, *saved, *d_outputs]
  results = _operation(
    PURE, kernel.NAME + _GRADIENT, kernel, operands, count + len(widths)
  )
  gradients = _with_shapes(results[:count], [x.shape for x in inputs])
  # Those gradients' own derivatives are whole without these.
  factors = [
    tf.stop_gradient(tf.reshape(x, [-1, width]))
    for x, width in zip(results[count:], widths)
  ]
  return kernel.finish_gradients(gradients, factors)


def _second_derivative(
  kernel: Kernel, operands: Tensors, results: Tensors, upstream: Sequence[Any]
) -> Sequence[tf.Tensor | None]:
  count, first_upstream = kernel.DIFFERENTIABLE, _first_upstream(kernel)

  def backward(varied: Tensors) -> Tensors:
    inputs = [*varied[:count], *operands[count : kernel.INPUTS]]
    return _plain_gradients(kernel, inputs, varied[count:])

  varied = [*operands[:count], *operands[first_upstream:]]
  gradients = derivatives.vectorizable_pullback(
    backward, varied, derivatives.dense(upstream, results[:count])
  )
  return [
    *gradients[:count],
    *[None] * (first_upstream - count),
    *gradients[count:],
  ]


def _first_upstream(kernel: Kernel) -> int:
  """Returns where a gradient's operands have the gradients of the outputs."""
  return kernel.INPUTS + kernel.SAVED_OUTPUTS + 1


def _plain_gradients(
  kernel: Kernel, inputs: Tensors, d_outputs: Tensors
) -> Tensors:
  count = kernel.DIFFERENTIABLE
  return derivatives.pullback(
    lambda varied: kernel.plain([*varied, *inputs[count:]]),
    inputs[:count],
    d_outputs,
  )


def plain_form(
  name: bytes, settings: Sequence[float], outputs: int
) -> Callable[..., Tensors]:
  """Returns a function of stock operations that can stand for one of ours.

  Residuals and factors come out empty. The plain form of a gradient reads no
  residuals, and its gradients are whole.
  """
  kernel, is_gradient = _kernel_of(name, settings)

  def forward(*inputs: tf.Tensor) -> Tensors:
    results = list(kernel.plain(inputs))
    return results + [tf.zeros([0])] * (outputs - len(results))

  def backward(*operands: tf.Tensor) -> Tensors:
    inputs, d_outputs = (
      operands[: kernel.INPUTS],
      operands[_first_upstream(kernel) :],
    )
    factors = [tf.zeros([0, width]) for width in kernel.factor_widths(inputs)]
    return [*_plain_gradients(kernel, inputs, d_outputs), *factors]

  return backward if is_gradient else forward
