"""`ipu.optimizers`: wrappers that combine gradients before an update."""

from __future__ import annotations

import enum
from typing import Any, Callable, Iterable, Sequence, TypeVar

import tensorflow as tf

from ipu_tensorflow_addons.ipu_model.ipu.ops import cross_replica_ops

_Enum = TypeVar("_Enum", bound=enum.Enum)


def parse_enum(kind: type[_Enum], value: Any) -> _Enum:
  """Takes a member, or its name in any case."""
  if isinstance(value, kind):
    return value
  if isinstance(value, str) and value.upper() in kind.__members__:
    return kind[value.upper()]
  raise ValueError(
    f"Cannot parse {value!r} as a {kind.__name__}. Use one of "
    f"{list(kind.__members__)}."
  )


class GradientAccumulationReductionMethod(enum.Enum):
  SUM, MEAN, RUNNING_MEAN = range(3)

  @classmethod
  def parse(cls, value: Any) -> GradientAccumulationReductionMethod:
    return parse_enum(cls, value)

  def add(
    self, total: tf.Tensor, gradient: Any, index: tf.Tensor, count: int
  ) -> tf.Tensor:
    """Returns `total` with the gradient that is `index` of `count` in it."""
    gradient = tf.cast(tf.convert_to_tensor(gradient), total.dtype)
    if self.name == "RUNNING_MEAN":
      return total + (gradient - total) / tf.cast(index + 1, total.dtype)
    return total + (gradient / count if self.name == "MEAN" else gradient)


class Accumulator:
  """Keeps gradients in variables, and applies them at every nth call."""

  def __init__(self, count: int, method: Any, dtype: Any) -> None:
    if count < 1:
      raise ValueError(f"`num_mini_batches` must be positive, but is {count}.")
    self._count, self._dtype = count, dtype
    self._method = GradientAccumulationReductionMethod.parse(method)
    self._variables: list[tf.Variable] = []

  def apply(
    self, grads_and_vars: Iterable[Any], update: Callable[[Any], Any]
  ) -> tf.Operation:
    gradients, weights = zip(
      *((g, v) for g, v in grads_and_vars if g is not None)
    )
    if not self._variables:
      self._variables = self._zeros(weights)
    seen, *totals = self._variables
    index = seen.read_value()
    sums = [
      self._method.add(t.read_value(), g, index, self._count)
      for t, g in zip(totals, gradients)
    ]

    def store(*values: tf.Tensor) -> tf.Tensor:
      with tf.control_dependencies(
        [v.assign(x) for v, x in zip(self._variables, values)]
      ):
        return tf.constant(0)

    def finish() -> tf.Tensor:
      done = update([(tf.cast(s, v.dtype), v) for s, v in zip(sums, weights)])
      with tf.control_dependencies(
        [done] if isinstance(done, tf.Operation) else []
      ):
        return store(tf.constant(0), *map(tf.zeros_like, sums))

    return tf.group(
      tf.cond(index + 1 < self._count, lambda: store(index + 1, *sums), finish)
    )

  def _zeros(self, weights: Sequence[Any]) -> list[tf.Variable]:
    with tf.init_scope():
      values = [tf.constant(0)] + [
        tf.zeros(w.shape, accumulator_dtype(self._dtype, w)) for w in weights
      ]
      return [
        tf.compat.v1.Variable(
          x, trainable=False, use_resource=True, name="accumulator"
        )
        for x in values
      ]


def accumulator_dtype(dtype: Any, weight: Any) -> tf.DType:
  """`dtype` is a dtype, None for the weight's, or a function of the weight."""
  is_function = callable(dtype) and not isinstance(dtype, type)
  return tf.as_dtype((dtype(weight) if is_function else dtype) or weight.dtype)


class IpuOptimizer(tf.compat.v1.train.Optimizer):
  """A TensorFlow 1 optimizer that hands its work to another."""

  def __init__(self, opt: Any, name: str | None = None) -> None:
    super().__init__(False, name or "IpuOptimizer")
    self._opt = opt

  def compute_gradients(self, *args: Any, **kwargs: Any) -> Any:
    return self._opt.compute_gradients(*args, **kwargs)

  def apply_gradients(
    self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
  ) -> Any:
    return self._opt.apply_gradients(grads_and_vars, global_step, name)

  def get_slot(self, *args: Any, **kwargs: Any) -> Any:
    return self._opt.get_slot(*args, **kwargs)

  def get_slot_names(self) -> list[str]:
    return self._opt.get_slot_names()

  def variables(self) -> list[tf.Variable]:
    return self._opt.variables()


class CrossReplicaOptimizer(IpuOptimizer):
  """Applies the mean of the replicas' gradients."""

  def __init__(self, opt: Any, name: str = "CrossReplicaOptimizer") -> None:
    super().__init__(opt, name)

  def apply_gradients(
    self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
  ) -> Any:
    means = [
      (None if g is None else cross_replica_ops.cross_replica_mean(g), v)
      for g, v in grads_and_vars
    ]
    return super().apply_gradients(means, global_step, name)


class GradientAccumulationOptimizerV2(IpuOptimizer):
  """Updates once for each `num_mini_batches` gradients."""

  def __init__(
    self,
    opt: Any,
    num_mini_batches: int,
    offload_weight_update_variables: bool | None = None,
    replicated_optimizer_state_sharding: bool = False,
    dtype: Any = None,
    reduction_method: Any = GradientAccumulationReductionMethod.SUM,
    name: str = "GradientAccumulationOptimizerV2",
  ) -> None:
    super().__init__(opt, name)
    self._accumulator = Accumulator(num_mini_batches, reduction_method, dtype)

  def apply_gradients(
    self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
  ) -> Any:
    return self._accumulator.apply(
      grads_and_vars,
      lambda pairs: self._opt.apply_gradients(pairs, global_step, name),
    )
