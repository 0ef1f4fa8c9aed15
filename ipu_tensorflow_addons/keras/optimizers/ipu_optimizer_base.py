"""The base class of the optimizers."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Dict, Iterator, Mapping, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import (
  Config,
  DTypeLike,
  Initializer,
  LearningRate,
  ShapeLike,
)
from ipu_tensorflow_addons.compat import serialization
from ipu_tensorflow_addons.compat.optimizers import base, interface
from ipu_tensorflow_addons.keras.optimizers import settings
from ipu_tensorflow_addons.ops import hints, updates

# What one step's updates share, for the variables of one device and dtype.
StepState = Dict[str, Any]

# The attribute that holds a setting which has a second name.
_ALIASES = {"lr": "learning_rate", "optimizer_compute_precisions": "opt_dtypes"}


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
    optimizer_compute_precisions: Sequence[DTypeLike] = (tf.float32,),
    outline_apply_gradients: bool = False,
    outline_apply_gradients_kwargs: Mapping[str, Any] | None = None,
    **kwargs: Any,
  ) -> None:
    super().__init__(name=name, **kwargs)
    self.opt_dtypes: Sequence[tf.DType] = optimizer_compute_precisions
    self.outline_apply_gradients = outline_apply_gradients
    self.outline_apply_gradients_kwargs = dict(
      outline_apply_gradients_kwargs or {}
    )

  def __setattr__(self, name: str, value: Any) -> None:
    name = _ALIASES.get(name, name)
    super().__setattr__(name, self._accept(name, value))

  def _accept(self, name: str, value: Any) -> Any:
    """Returns what to store for a setting, or raises if it cannot take effect.

    A setting goes through this in the constructor, and whenever it changes.
    """
    if name == "opt_dtypes":
      return settings.float_dtypes("optimizer_compute_precisions", value)
    if name == "decay" and name in self._hyper and value != self._initial_decay:
      raise ValueError(
        "`decay` cannot be changed. Give it to the constructor, or use a "
        "schedule for the learning rate."
      )
    return value

  def _accept_slot_dtype(
    self, name: str, value: DTypeLike | None
  ) -> tf.DType | None:
    """Does as `_accept` for a slot's dtype, which is fixed once slots exist."""
    dtype = settings.optional_float_dtype(name, value)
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
    initializer: Initializer = "zeros",
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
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
    dtype: DTypeLike,
    initializer: Initializer = "zeros",
  ) -> tf.Variable:
    """Does as `add_slot`, with the arguments in another order."""
    return self.add_slot(var, slot_name, initializer, dtype=dtype)

  def _set_hypers(
    self,
    learning_rate: LearningRate,
    kwargs: Mapping[str, Any],
    **others: settings.Hyperparameter,
  ) -> None:
    """Checks and sets the learning rate, its decay, and other hyperparameters.

    As in Keras 2, an `lr` in the constructor's `kwargs` overrides the rate.
    """
    rate = kwargs.get("lr", learning_rate)
    hypers = {"learning_rate": rate, "decay": self._initial_decay, **others}
    for name, value in hypers.items():
      self._set_hyper(name, settings.hyperparameter(name, value))

  def _prepare_local(
    self,
    var_device: str,
    var_dtype: tf.DType,
    apply_state: interface.ApplyState,
  ) -> None:
    """Works out, once in a step, what the updates of these variables share.

    Beside Keras 2's entries, the state gets the dtype of the arithmetic,
    `wide_dtype`, the learning `rate` in that dtype, and perhaps `outline`.
    """
    state = apply_state[var_device, var_dtype]
    wide = state["wide_dtype"] = updates.arithmetic_dtype(self.opt_dtypes[0])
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

  def _prepare_rule(self, state: StepState) -> None:
    """Adds what an update rule needs at this step, in `state["wide_dtype"]`."""

  @contextlib.contextmanager
  def _reading_hypers_once(self, rate: tf.Tensor | None) -> Iterator[None]:
    """Returns a context in which each hyperparameter is evaluated only once.

    A stock base class reads each in the variable's dtype, and our rule reads it
    in a wider one. But a user's function or schedule must run once in a step.

    Args:
      rate: The learning rate, which has been evaluated already.
    """
    read = functools.lru_cache(maxsize=None)(self._get_hyper)

    def get_hyper(
      name: str, dtype: DTypeLike | None = None
    ) -> tf.Tensor | settings.Schedule:
      value = read(name)
      if dtype is None or isinstance(value, settings.Schedule):
        return value
      return tf.cast(value, dtype)

    # These hide the two methods. Going through `__dict__` keeps Keras from
    # tracking them.
    self.__dict__.update(
      _get_hyper=get_hyper, _decayed_lr=lambda dtype: tf.cast(rate, dtype)
    )
    try:
      yield
    finally:
      del self.__dict__["_get_hyper"], self.__dict__["_decayed_lr"]

  def _config(self, hypers: Sequence[str], *attributes: str) -> Config:
    """Returns the base config, with these hyperparameters and attributes."""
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

  def get_config(self) -> Config:
    return serialization.plain(
      {
        **super().get_config(),
        "optimizer_compute_precisions": self.opt_dtypes,
        "outline_apply_gradients": self.outline_apply_gradients,
        "outline_apply_gradients_kwargs": self.outline_apply_gradients_kwargs,
      }
    )
