"""The classes in which a program describes a pipeline's options."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Optimizer, Variable
from ipu_tensorflow_addons.ipu_model.ipu.eager import backprop
from ipu_tensorflow_addons.ipu_model.ipu.optimizers import ipu_optimizer
from ipu_tensorflow_addons.ipu_model.runtime import capture
from ipu_tensorflow_addons.ipu_model.runtime.accumulation import GradsAndVars


class PipelineStageOptions:
  """Poplar's options for one stage. They change no result."""

  def __init__(
    self,
    convolution_options: dict[str, Any] | None = None,
    matmul_options: dict[str, Any] | None = None,
    slice_options: dict[str, Any] | None = None,
  ) -> None:
    self.convolution_options = _of_type(
      "convolution_options", convolution_options, dict
    )
    self.matmul_options = _of_type("matmul_options", matmul_options, dict)
    self.slice_options = _of_type("slice_options", slice_options, dict)


class OptimizerFunctionOutput:
  """What a pipeline's `optimizer_function` returns.

  Each argument is an attribute, which is checked whenever it is set.
  """

  def __init__(
    self,
    opt: Optimizer,
    loss: tf.Tensor,
    compute_gradients_args: tuple[Any, ...] | None = None,
    compute_gradients_kwargs: Mapping[str, Any] | None = None,
    apply_gradients_args: tuple[Any, ...] | None = None,
    apply_gradients_kwargs: Mapping[str, Any] | None = None,
    variables: Sequence[Variable] | None = None,
    tape: tf.GradientTape | None = None,
    gradient_capture_context: Any = None,
    captured_gradient_outfeed: Any = None,
  ) -> None:
    """Initializes the output.

    Args:
      opt: A TensorFlow 1 optimizer, or one of Keras's.
      loss: What it is to minimize.
      compute_gradients_args: For a TensorFlow 1 optimizer, after the loss.
      compute_gradients_kwargs: Likewise.
      apply_gradients_args: For either kind, after the gradients.
      apply_gradients_kwargs: Likewise.
      variables: Those that a Keras optimizer is to train.
      tape: In their place, one that has watched them.
      gradient_capture_context: Collects the gradients that stages capture.
      captured_gradient_outfeed: A queue for those.
    """
    self.opt = opt
    self.loss = loss
    self.compute_gradients_args: Any = compute_gradients_args
    self.compute_gradients_kwargs: Any = compute_gradients_kwargs
    self.apply_gradients_args: Any = apply_gradients_args
    self.apply_gradients_kwargs: Any = apply_gradients_kwargs
    self.variables = variables
    self.tape = tape
    self.gradient_capture_context = gradient_capture_context
    self.captured_gradient_outfeed = captured_gradient_outfeed

  def __setattr__(self, name: str, value: Any) -> None:
    title = f"OptimizerFunctionOutput.{name}"
    if name == "opt":
      is_first_kind = isinstance(value, tf.compat.v1.train.Optimizer)
      if not (is_first_kind or ipu_optimizer.is_optimizer_v2(value)):
        raise TypeError(
          f"{title} must be a TensorFlow Optimizer or Keras OptimizerV2 object."
        )
    elif name == "loss" and not isinstance(value, tf.Tensor):
      raise TypeError(f"{title} must be a TensorFlow Tensor object.")
    elif name.endswith(("_args", "_kwargs")):
      value = _of_type(title, value, tuple if name.endswith("_args") else dict)
      if value and name.startswith("compute") and self._is_v2():
        raise ValueError(f"{title} may not be used with OptimizerV2 instances.")
    elif name in ("variables", "tape"):
      value = self._checked_source(name, value)
    super().__setattr__(name, value)

  def _checked_source(self, name: str, value: Any) -> Any:
    """Checks one of the two ways of naming the variables."""
    title = f"OptimizerFunctionOutput.{name}"
    is_tape = name == "tape"
    if value is None or (isinstance(value, (list, tuple)) and not value):
      return None if is_tape else ()
    if is_tape and not isinstance(value, tf.GradientTape):
      raise TypeError(f"{title} must be a GradientTape.")
    if not is_tape and not isinstance(value, (list, tuple)):
      raise TypeError(f"{title} must be a tuple or list.")
    if not self._is_v2():
      raise ValueError(f"{title} may only be used with OptimizerV2.")
    if is_tape and self.variables:
      raise ValueError(
        f"{title} may not be used when OptimizerFunctionOutput.variables is "
        "nonempty."
      )
    if not is_tape and getattr(self, "tape", None):
      raise ValueError(
        f"{title} must be empty when OptimizerFunctionOutput.tape is used."
      )
    return value

  def _is_v2(self) -> bool:
    return ipu_optimizer.is_optimizer_v2(self.opt)

  def _gradients(self) -> tuple[GradsAndVars, capture.Records]:
    """Returns one micro-batch's gradients of weights, and those captured."""
    collectors = (self.gradient_capture_context, self.tape)
    if not any(
      isinstance(x, backprop.GradientCaptureContext) for x in collectors
    ):
      return self._weights_gradients(), {}
    with capture.collecting() as records:
      return self._weights_gradients(), records

  def _weights_gradients(self) -> GradsAndVars:
    if not self._is_v2():
      return self.opt.compute_gradients(
        self.loss, *self.compute_gradients_args, **self.compute_gradients_kwargs
      )
    weights = self.tape.watched_variables() if self.tape else self.variables
    if not weights:
      raise RuntimeError(
        "No variables to optimize. Give OptimizerFunctionOutput `variables`, "
        "or a `tape` that has watched them."
      )
    return list(zip(self.opt.get_gradients(self.loss, list(weights)), weights))


def _of_type(name: str, value: Any, kind: type) -> Any:
  """Returns a tuple or a dictionary, which is empty if there is no value."""
  if value is not None and not isinstance(value, kind):
    raise TypeError(f"{name} must be a {kind.__name__}, but is {value!r}.")
  return value or kind()
