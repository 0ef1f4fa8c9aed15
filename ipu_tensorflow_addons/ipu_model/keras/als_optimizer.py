"""Models automatic loss scaling, for programs that train in float16.

The loss is multiplied by a factor, so that small gradients do not vanish. The
factor follows a histogram of the scaled gradients: it falls when too many are
near float16's limit, and otherwise rises. No step is ever skipped.
"""

from __future__ import annotations

import functools
from typing import Any, Callable, Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Config, Nest, Optimizer, Variable
from ipu_tensorflow_addons.compat.optimizers import interface
from ipu_tensorflow_addons.compat.saving import optimizer_stores
from ipu_tensorflow_addons.ipu_model.keras import (
  optimizer_v2_wrapper,
  optimizers,
)
from ipu_tensorflow_addons.ipu_model.runtime import (
  accumulation,
  capture,
  tracing,
)
from ipu_tensorflow_addons.ipu_model.runtime.accumulation import GradsAndVars


class ALSDefaults:
  """The default of each of the options of `ALSOptimizer`."""

  initial_loss_scaling_factor = 1
  update_frequency = 8
  increase_factor = 2
  max_loss_scaling_factor = 32768
  accumulate_statistics_over_update_period = True
  ratio_threshold = 1e-5
  captured_grads_only = False
  lpf_alpha = 0.0
  histogram_bin_edge = 8192


OPTIONS = tuple(name for name in vars(ALSDefaults) if not name.startswith("_"))
# A change of these makes the counts so far meaningless.
_RESETTING = ("captured_grads_only", "histogram_bin_edge", "lpf_alpha")
_READ_ONLY = (
  "decrease_factor",
  "histogram",
  "loss_scaling_factor",
  "normalized_histogram",
  "previous_loss_scaling_factor",
  "supports_captured_grads",
  "update_counter",
)


class ALSOptimizer(optimizer_v2_wrapper._OptimizerV2Wrapper):
  """Scales the loss by a factor that adapts, and has `opt` make the updates.

  Each option is an attribute, which is checked whenever it is set.

  Args:
    opt: The optimizer, which gets gradients that have been unscaled.
    initial_loss_scaling_factor: A power of two.
    update_frequency: The factor changes after this many steps and one more, or
      after every step if this is 1.
    increase_factor: The power of two by which it is multiplied or divided.
    max_loss_scaling_factor: It stays below this power of two.
    accumulate_statistics_over_update_period: Whether every step is counted, or
      only that at which the factor changes.
    ratio_threshold: It falls if more than this share of the gradients is large.
    captured_grads_only: Whether to leave the weights' gradients uncounted.
    lpf_alpha: The counts of a step are multiplied by one minus this.
    histogram_bin_edge: The magnitude from which a gradient is large.
    name: The optimizer's.
  """

  supports_captured_grads = True

  def __init__(
    self,
    opt: Optimizer,
    initial_loss_scaling_factor: int = ALSDefaults.initial_loss_scaling_factor,
    update_frequency: int = ALSDefaults.update_frequency,
    increase_factor: int = ALSDefaults.increase_factor,
    max_loss_scaling_factor: int = ALSDefaults.max_loss_scaling_factor,
    accumulate_statistics_over_update_period: bool = True,
    ratio_threshold: float = ALSDefaults.ratio_threshold,
    captured_grads_only: bool = ALSDefaults.captured_grads_only,
    lpf_alpha: float = ALSDefaults.lpf_alpha,
    histogram_bin_edge: float = ALSDefaults.histogram_bin_edge,
    name: str = "ALSOptimizer",
  ) -> None:
    given = locals()
    options = {option: given[option] for option in OPTIONS}
    _check(options)
    super().__init__(opt, name)
    self.__dict__.update(options)

    def state(name: str, value: Any, dtype: tf.DType) -> tf.Variable:
      shape = [len(value)] if isinstance(value, list) else []
      variable = self.add_weight(name, shape, dtype, "zeros", trainable=False)
      variable.assign(value)
      return variable

    with tf.init_scope():
      self._factor = state(
        "loss_scaling_factor", initial_loss_scaling_factor, tf.float32
      )
      self._previous_factor = state(
        "previous_factor", initial_loss_scaling_factor, tf.float32
      )
      self._counts = state("histogram", [0, 0], tf.float32)
      self._steps = state("update_counter", 0, tf.int32)

  def __setattr__(self, name: str, value: Any) -> None:
    if name in _READ_ONLY:
      raise ValueError(f"{name} is a read only property.")
    if name not in OPTIONS:
      super().__setattr__(name, value)
      return
    _check({**vars(self), name: value})
    if (
      name == "max_loss_scaling_factor" and value > self.max_loss_scaling_factor
    ):
      raise ValueError("max_loss_scaling_factor can only be lowered.")
    self.__dict__[name] = value
    if name in _RESETTING:
      self.reset()

  @property
  def loss_scaling_factor(self) -> tf.Tensor:
    return tf.convert_to_tensor(self._factor)

  @property
  def previous_loss_scaling_factor(self) -> tf.Tensor:
    """The value that the factor had before it last changed."""
    return tf.convert_to_tensor(self._previous_factor)

  @property
  def histogram(self) -> tf.Tensor:
    """How many gradients have been small, and how many large, since then."""
    return tf.convert_to_tensor(self._counts)

  @property
  def normalized_histogram(self) -> tf.Tensor:
    return self.histogram / tf.reduce_sum(self.histogram)

  @property
  def update_counter(self) -> tf.Tensor:
    return tf.convert_to_tensor(self._steps)

  @property
  def decrease_factor(self) -> float:
    return 1 / self.increase_factor

  def get_name(self) -> str:
    return self._name

  def reset(self) -> None:
    """Starts the counts and the factor afresh."""
    self._counts.assign([0, 0])
    self._steps.assign(0)
    self._factor.assign(self.initial_loss_scaling_factor)

  def get_scaled_loss(self, loss: tf.Tensor) -> tf.Tensor:
    return loss * tf.cast(self._factor, loss.dtype)

  def get_gradients(
    self, loss: tf.Tensor, params: Nest
  ) -> list[interface.Gradient]:
    """In a graph, returns the gradients of the scaled loss."""
    return interface.gradients_of(self.get_scaled_loss(loss), params)

  def minimize(
    self,
    loss: interface.Loss,
    var_list: Nest,
    grad_loss: tf.Tensor | None = None,
    name: str | None = None,
    tape: tf.GradientTape | None = None,
  ) -> Any:
    """Takes one step to reduce a loss, which it scales."""
    if callable(loss):
      scaled = lambda: self.get_scaled_loss(loss())  # noqa: E731
      return super().minimize(scaled, var_list, grad_loss, name, tape)
    factor = self.get_scaled_loss(
      tf.ones_like(loss) if grad_loss is None else grad_loss
    )
    return super().minimize(loss, var_list, factor, name, tape)

  def apply_gradients(
    self,
    grads_and_vars: GradsAndVars,
    captured_grads: capture.Records | None = None,
    global_step: tf.Variable | None = None,
    name: str | None = None,
  ) -> Any:
    """Adapts the factor to scaled gradients, and applies them unscaled.

    As in IPU Keras, they are summed over the replicas only with a `name`,
    and `global_step` is never advanced.
    """
    pairs = list(grads_and_vars)
    unscaled = self._unscaled(pairs)
    self._adapt(pairs, captured_grads)
    return super().apply_gradients(unscaled, None, bool(name))

  def _unscaled(
    self, pairs: Sequence[tuple[Any, Variable]], dtype: tf.DType | None = None
  ) -> list[tuple[tf.Tensor, Variable]]:
    """Divides each gradient by the factor, in `dtype` or else in its own."""
    unscaled = []
    for gradient, weight in pairs:
      if gradient is None:
        raise ValueError(f"{weight.name} has no gradient. Leave it out.")
      gradient = tf.convert_to_tensor(gradient)
      if gradient.dtype == tf.float16:  # An IPU's would have saturated.
        finite = tf.where(
          tf.math.is_nan(gradient), tf.zeros_like(gradient), gradient
        )
        gradient = tf.clip_by_value(finite, tf.float16.min, tf.float16.max)
      gradient = tf.cast(gradient, dtype or gradient.dtype)
      unscaled.append(
        (gradient / tf.cast(self._factor, gradient.dtype), weight)
      )
    return unscaled

  def _adapt(
    self,
    pairs: Sequence[tuple[Any, Variable]],
    captured: capture.Records | None,
  ) -> None:
    """Adds one step to the histogram, and changes the factor if that is due."""
    own = self._count([] if self.captured_grads_only else [g for g, _ in pairs])
    others = self._count(tf.nest.flatten(captured or ()))
    share = 1 - self.lpf_alpha

    def change() -> None:
      small, large = tf.unstack(self._counts + share * own + others)
      is_high = large > self.ratio_threshold * (small + large)
      step = tf.where(
        is_high, self.decrease_factor, float(self.increase_factor)
      )
      factor = self.loss_scaling_factor
      candidate = factor * step
      is_allowed = (candidate >= 1) & (candidate < self.max_loss_scaling_factor)
      self._previous_factor.assign(
        tf.where(is_allowed, factor, self._previous_factor)
      )
      self._factor.assign(tf.where(is_allowed, candidate, factor))
      self._counts.assign([0, 0])
      self._steps.assign(0)

    def count() -> None:
      if self.accumulate_statistics_over_update_period:
        self._counts.assign_add(share * (own + others))
      self._steps.assign_add(1)

    steps, period = self.update_counter, self.update_frequency
    is_due = ((steps > 0) & tf.equal(steps % period, 0)) | (period == 1)
    tracing.when(is_due, change)
    tracing.when(~is_due, count)

  def _count(self, gradients: Sequence[Any]) -> tf.Tensor:
    """Returns the numbers of small and of large float16 elements."""
    counts = tf.zeros([2])
    for gradient in map(tf.convert_to_tensor, gradients):
      if gradient.dtype == tf.float16:
        is_small = tf.abs(gradient) < tf.cast(
          self.histogram_bin_edge, tf.float16
        )
        small = tf.math.count_nonzero(is_small, dtype=tf.int32)
        counts += tf.cast([small, tf.size(gradient) - small], tf.float32)
    return counts

  def _scaling_state(self) -> dict[str, tf.Variable]:
    """Returns, by name, the variables that `weights` leaves out."""
    return {
      "iterations": self.iterations,
      "loss_scaling_factor": self._factor,
      "previous_factor": self._previous_factor,
      "histogram": self._counts,
      "update_counter": self._steps,
    }

  def save_own_variables(self, store: optimizer_stores.Store) -> None:
    """Writes its part of a .keras file. The inner optimizer has its own."""
    for name, variable in self._scaling_state().items():
      store[name] = variable.numpy()

  def load_own_variables(self, store: optimizer_stores.Store) -> None:
    for name, variable in self._scaling_state().items():
      if name in store.keys():  # noqa: SIM118
        variable.assign(np.array(store[name]))

  def _options(self) -> Config:
    # IPU Keras leaves this one out of a config.
    return {
      name: getattr(self, name) for name in OPTIONS if name != "lpf_alpha"
    }

  def get_config(self) -> Config:
    return {**super().get_config(), **self._options()}


class ALSGradientAccumulationOptimizer(
  optimizers.GradientAccumulationOptimizer
):
  """Accumulates unscaled gradients, and adapts the factor once in each group.

  It has the attributes of its `als_optimizer`, to read.
  """

  def __new__(
    cls,
    als_optimizer: Optimizer = None,
    num_mini_batches: int = 0,
    *args: Any,
    **kwargs: Any,
  ) -> Any:
    return super().__new__(cls, als_optimizer, num_mini_batches)

  def __init__(
    self,
    als_optimizer: ALSOptimizer,
    num_mini_batches: int,
    *args: Any,
    **kwargs: Any,
  ) -> None:
    if not isinstance(als_optimizer, ALSOptimizer):
      raise ValueError(
        "ALSGradientAccumulationOptimizer can only be used with instances of "
        f"ALSOptimizer, but was given {als_optimizer!r}."
      )
    if len(args) < 5:  # The name is the fifth of those.
      kwargs.setdefault("name", "ALSGradientAccumulationOptimizer")
    super().__init__(als_optimizer, num_mini_batches, *args, **kwargs)

  @property
  def als_optimizer(self) -> ALSOptimizer:
    return self._opt

  def _forwarded_names(self) -> set[str]:
    return {*super()._forwarded_names(), *OPTIONS, *_READ_ONLY}

  def __setattr__(self, name: str, value: Any) -> None:
    if name in (*OPTIONS, *_READ_ONLY, "als_optimizer"):
      raise ValueError(f"{name} is a read only property.")
    super().__setattr__(name, value)

  def get_gradients(
    self, loss: tf.Tensor, params: Nest
  ) -> list[interface.Gradient]:
    return self._opt.get_gradients(loss, params)

  def apply_gradients(
    self,
    grads_and_vars: GradsAndVars,
    captured_grads: capture.Records | None = None,
    name: str | None = None,
    experimental_aggregate_gradients: bool = True,
  ) -> Any:
    pairs, count = list(grads_and_vars), self._num_mini_batches
    unscaled = self._opt._unscaled(pairs)
    adapt: Callable[[], None] = functools.partial(
      self._opt._adapt, pairs, captured_grads
    )
    accumulation.at_end_of_group(accumulation.next_index(count), count, adapt)
    return super().apply_gradients(
      unscaled, name, experimental_aggregate_gradients
    )

  @classmethod
  def from_config(
    cls, config: Config, custom_objects: dict[str, Any] | None = None
  ) -> Optimizer:
    if config.get("inner_optimizer_type", ALSOptimizer) is not ALSOptimizer:
      raise ValueError(
        "An ALSGradientAccumulationOptimizer can be made from a config only "
        "with ALSOptimizer as the specified inner_type."
      )
    return cls._from_wrapped_config(config)


def check_power_of_two(name: str, value: int) -> None:
  if not isinstance(value, int):
    raise TypeError(f"{name} must be an int, but is {value!r}.")
  if value < 1 or value & (value - 1):
    raise ValueError(f"{name} must be a power of two, but is {value}.")


def _check(options: Config) -> None:
  if options["update_frequency"] <= 0:
    raise ValueError("update_frequency must be nonzero and positive.")
  for name in ("increase_factor", "max_loss_scaling_factor"):
    check_power_of_two(name, options[name])
  if not 0 < options["ratio_threshold"] < 1:
    raise ValueError(
      "ratio_threshold must be greater than zero and less than one."
    )
  name = "initial_loss_scaling_factor"
  check_power_of_two(name, options[name])
  for subject, value in (
    (name, options[name]),
    (f"{name} x increase_factor", options[name] * options["increase_factor"]),
  ):
    if value >= options["max_loss_scaling_factor"]:
      raise ValueError(f"{subject} must be less than max_loss_scaling_factor.")
