"""The base class of the optimizers."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Iterator, Mapping, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import serialization
from ipu_tensorflow_addons.compat.optimizers import base
from ipu_tensorflow_addons.ops import (
  checks,
  hints,
  update_rules,
  update_slots,
  updates,
)

_Schedule = keras.optimizers.schedules.LearningRateSchedule


def optional_dtype(name: str, dtype: Any) -> tf.DType | None:
  if dtype is not None and not tf.as_dtype(dtype).is_floating:
    raise ValueError(
      f"`{name}` must be a floating-point dtype, but is {dtype}."
    )
  return None if dtype is None else tf.as_dtype(dtype)


def check_hyper(name: str, value: Any) -> None:
  if isinstance(value, _Schedule) and name != "learning_rate":
    raise ValueError(
      f"`{name}` cannot be a schedule. Give a function of no arguments."
    )
  if not (callable(value) or tf.is_tensor(value)):
    checks.not_negative(name, value)


def _precisions(precisions: Any) -> tuple[tf.DType, ...]:
  name = "optimizer_compute_precisions"
  if not isinstance(precisions, (list, tuple)) or not precisions:
    raise ValueError(
      f"`{name}` must be a list of dtypes, but is {precisions!r}."
    )
  return tuple(optional_dtype(name, tf.as_dtype(p)) for p in precisions)


@serialization.register
class IpuOptimizerBase(base.Optimizer):
  """The base of optimizers that choose their precision.

  Subclasses use Keras 2's hooks on either Keras: `_set_hyper`, `_create_slots`,
  `_prepare_local`, `_resource_apply_dense` and `_serialize_hyperparameter`.
  Sparse gradients are made dense, unless there is a `_resource_apply_sparse`.

  >>> class SignDescent(IpuOptimizerBase):
  ...   def __init__(self, learning_rate=0.5, name="SignDescent", **kwargs):
  ...     super().__init__(name, **kwargs)
  ...     self._set_hyper("learning_rate", learning_rate)
  ...
  ...   def _resource_apply_dense(self, grad, var):
  ...     return var.assign_sub(self._decayed_lr(var.dtype) * tf.sign(grad))
  >>> x = tf.Variable(3.0)
  >>> _ = SignDescent().minimize(lambda: x**2, [x])
  >>> float(x)
  2.5

  Args:
    name: The optimizer's name.
    optimizer_compute_precisions: The dtypes of the arithmetic, which become
      `opt_dtypes`. Half precision lacks the range for it, so there the step is
      worked out in float32, and then rounded.
    outline_apply_gradients: Whether an IPU shares the code of the updates
      between variables, to save memory.
    outline_apply_gradients_kwargs: For `ipu.outlined_function`.
    **kwargs: Keras 2's `clipnorm`, `clipvalue`, `global_clipnorm`, `decay`,
      `lr`, `gradient_aggregator` and `gradient_transformers`. On Keras 3, also
      the options of its base optimizer.
  """

  def __init__(
    self,
    name: str,
    optimizer_compute_precisions: Sequence[Any] = (tf.float32,),
    outline_apply_gradients: bool = False,
    outline_apply_gradients_kwargs: Mapping[str, Any] | None = None,
    **kwargs: Any,
  ) -> None:
    super().__init__(name=name, **kwargs)
    self.opt_dtypes = optimizer_compute_precisions
    self.outline_apply_gradients = outline_apply_gradients
    self.outline_apply_gradients_kwargs = dict(
      outline_apply_gradients_kwargs or {}
    )

  def __setattr__(self, name: str, value: Any) -> None:
    aliases = {
      "lr": "learning_rate",
      "optimizer_compute_precisions": "opt_dtypes",
    }
    name = aliases.get(name, name)
    super().__setattr__(name, self._accept(name, value))

  def _accept(self, name: str, value: Any) -> Any:
    """Returns what to store for a setting, or raises if it cannot take effect.

    A setting goes through this in the constructor, and whenever it changes.
    """
    if name == "opt_dtypes":
      return _precisions(value)
    if name == "decay" and name in self._hyper and value != self._initial_decay:
      raise ValueError(
        "`decay` cannot be changed. Give it to the constructor, or use a "
        "schedule for the learning rate."
      )
    return value

  def _accept_slot_dtype(self, name: str, value: Any) -> tf.DType | None:
    dtype = optional_dtype(name, value)
    if self.get_slot_names() and dtype != getattr(self, name):
      raise ValueError(
        f"`{name}` cannot be changed once there are slots. Give it to the "
        "constructor."
      )
    return dtype

  def get_slot_dtype(self, var: tf.Variable, slot_name: str) -> tf.DType | None:
    """Returns the dtype asked for a slot. None means the variable's."""
    return tf.as_dtype(var.dtype)

  def add_slot(
    self,
    var: tf.Variable,
    slot_name: str,
    initializer: Any = "zeros",
    shape: Any = None,
    dtype: Any = None,
  ) -> tf.Variable:
    """Returns a variable's slot, making it if there is none."""
    dtype = tf.as_dtype(
      dtype or self.get_slot_dtype(var, slot_name) or var.dtype
    )
    return super().add_slot(var, slot_name, initializer, shape, dtype)

  def add_slot_with_dtype(
    self,
    var: tf.Variable,
    slot_name: str,
    dtype: Any,
    initializer: Any = "zeros",
  ) -> tf.Variable:
    """Is `add_slot` with its arguments in another order."""
    return self.add_slot(var, slot_name, initializer, dtype=dtype)

  def _add_slots(self, var_list: Sequence[tf.Variable], *names: str) -> None:
    for name in names:
      for var in var_list:
        self.add_slot(var, name)

  def _set_hypers(
    self, learning_rate: Any, options: Mapping[str, Any], **others: Any
  ) -> None:
    rate = options.get("lr", learning_rate)
    hypers = {"learning_rate": rate, "decay": self._initial_decay, **others}
    for name, value in hypers.items():
      check_hyper(name, value)
      self._set_hyper(name, value)

  def _decayed_lr(self, var_dtype: tf.DType) -> tf.Tensor:
    # float16 holds neither small rates nor the steps past 65504.
    step = tf.cast(self.iterations, update_rules.widened(var_dtype))
    rate = self._scheduled_rate(step)
    return tf.cast(rate / (1 + self._initial_decay * step), var_dtype)

  def _transform_gradients(self, grads_and_vars: Any) -> Any:
    # Before clipping, which would miscount an index that comes twice.
    if (
      type(self)._resource_apply_sparse
      is IpuOptimizerBase._resource_apply_sparse
    ):
      grads_and_vars = [(tf.convert_to_tensor(g), v) for g, v in grads_and_vars]
    if self.clipnorm is None and self.global_clipnorm is None:
      return super()._transform_gradients(grads_and_vars)
    # A sum of squares soon leaves the range of float16.
    clipped = super()._transform_gradients(
      [
        (tf.cast(g, update_rules.widened(g.dtype)), v)
        for g, v in grads_and_vars
      ]
    )
    dtypes = {v.ref(): g.dtype for g, v in grads_and_vars}
    return [(tf.cast(g, dtypes.get(v.ref(), g.dtype)), v) for g, v in clipped]

  def _resource_apply_dense(
    self, grad: tf.Tensor, var: tf.Variable, apply_state: Any = None
  ) -> Any:
    raise NotImplementedError("Must be implemented in subclasses.")

  def _resource_apply_sparse(
    self,
    grad: tf.Tensor,
    var: tf.Variable,
    indices: tf.Tensor,
    apply_state: Any = None,
  ) -> Any:
    """Is reached only if a gradient transformer makes a gradient sparse."""
    dense = tf.convert_to_tensor(tf.IndexedSlices(grad, indices, tf.shape(var)))
    return self._resource_apply_dense(dense, var, apply_state)

  def _prepare_local(
    self, var_device: str, var_dtype: tf.DType, apply_state: Any
  ) -> None:
    state = apply_state[var_device, var_dtype]
    wide = state["wide_dtype"] = update_rules.widened(self.opt_dtypes[0])
    rate = None
    if "learning_rate" in self._hyper:
      rate = self._decayed_lr(tf.float64 if var_dtype == tf.float64 else wide)
      state["rate"] = tf.cast(rate, wide)
    with self._reading_hypers_once(rate):
      super()._prepare_local(var_device, var_dtype, apply_state)
      self._prepare_rule(state)
    # Only here is it known whether the step is for an IPU.
    if self.outline_apply_gradients:
      state["outline"] = hints.outliner(**self.outline_apply_gradients_kwargs)

  def _prepare_rule(self, state: dict[str, Any]) -> None:
    """Adds what an update rule needs at this step, in `state["wide_dtype"]`."""

  @contextlib.contextmanager
  def _reading_hypers_once(self, rate: tf.Tensor | None) -> Iterator[None]:
    """Has a stock base class and our rule share one call of users' functions.

    The first wants each value in the variable's dtype, and the second wider.
    """
    read = functools.lru_cache(maxsize=None)(self._get_hyper)

    def get_hyper(name: str, dtype: Any = None) -> Any:
      value = read(name)
      if dtype is None or isinstance(value, _Schedule):
        return value
      return tf.cast(value, dtype)

    self.__dict__.update(
      _get_hyper=get_hyper, _decayed_lr=lambda dtype: tf.cast(rate, dtype)
    )
    try:
      yield
    finally:
      del self.__dict__["_get_hyper"], self.__dict__["_decayed_lr"]

  def _backend_update_step(
    self, grads: Any, variables: Any, *rest: Any
  ) -> None:
    """Keras 3 calls this to update all the variables."""
    # A subclass's own hook may read a variable right after our update of it.
    is_ours = (
      self._resource_apply_dense.__module__.startswith(__package__)
      and type(self).update_step is IpuOptimizerBase.update_step
    )
    with updates.compiled_together(variables if is_ours else []):
      super()._backend_update_step(grads, variables, *rest)

  def _step_state(self, var: tf.Variable, apply_state: Any) -> dict[str, Any]:
    key = (var.device, var.dtype.base_dtype)
    return (apply_state or {}).get(key) or self._fallback_apply_state(*key)

  def _apply_rule(
    self,
    rule: updates.Rule,
    settings: Any,
    grad: tf.Tensor,
    var: tf.Variable,
    slot_names: Sequence[str],
    state: Mapping[str, Any],
  ) -> tf.Operation:
    slots = [self.get_slot(var, name) for name in slot_names]
    has_half_slot = any(slot.dtype.size == 2 for slot in slots)
    storage = updates.Storage(
      are_squares=tuple(name in ("v", "vhat") for name in slot_names),
      dither=update_slots.dither(self.iterations) if has_half_slot else None,
    )
    dtype, outline = state["wide_dtype"], state.get("outline")
    return updates.apply(
      rule, dtype, settings, storage, grad, [var, *slots], outline
    )

  def _config(self, hypers: Sequence[str], *attributes: str) -> dict[str, Any]:
    return serialization.plain(
      {
        **IpuOptimizerBase.get_config(self),
        **{name: self._serialize_hyperparameter(name) for name in hypers},
        **{name: getattr(self, name) for name in attributes},
      }
    )

  def _serialize_hyperparameter(self, hyperparameter_name: str) -> Any:
    return serialization.plain(
      super()._serialize_hyperparameter(hyperparameter_name)
    )

  def get_config(self) -> dict[str, Any]:
    return serialization.plain(
      {
        **super().get_config(),
        "optimizer_compute_precisions": self.opt_dtypes,
        "outline_apply_gradients": self.outline_apply_gradients,
        "outline_apply_gradients_kwargs": self.outline_apply_gradients_kwargs,
      }
    )
