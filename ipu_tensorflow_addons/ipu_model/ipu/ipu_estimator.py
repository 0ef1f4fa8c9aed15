"""`ipu.ipu_estimator`: an estimator whose `model_fn` runs on an IPU."""

from __future__ import annotations

import inspect
from typing import Any, Callable, NamedTuple, Sequence, Tuple

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.ipu_model.ipu import _estimators, loops
from ipu_tensorflow_addons.ipu_model.ipu._estimators import EVAL, PREDICT, TRAIN
from ipu_tensorflow_addons.ipu_model.runtime import markers

# A function for the host, and the tensors that are its arguments.
_Call = Tuple[Callable[..., Any], Nest]
_REQUIRED = {
  TRAIN: ("loss", "train_op"),
  EVAL: ("loss",),
  PREDICT: ("predictions",),
}


class _Fields(NamedTuple):
  mode: str
  predictions: Nest = None
  loss: tf.Tensor | None = None
  train_op: tf.Operation | None = None
  eval_metric_ops: Nest = None
  eval_metrics: _Call | None = None
  host_call: _Call | None = None
  training_hooks: Sequence[Any] | None = None
  evaluation_hooks: Sequence[Any] | None = None
  prediction_hooks: Sequence[Any] | None = None


class IPUEstimatorSpec(_Fields):
  """An `EstimatorSpec` that can also give work to the host.

  `eval_metrics` and `host_call` are each a function with its arguments.
  """

  def __init__(self, *args: Any, **kwargs: Any) -> None:
    for name in _REQUIRED[self.mode]:
      if getattr(self, name) is None:
        raise ValueError(f"Missing {name}, which the mode {self.mode} needs.")
    _check_pair("eval_metrics", self.eval_metrics, (list, dict))
    _check_pair("host_call", self.host_call, (list,))


class IPUEstimator(_estimators.Base):
  """An estimator for IPUs. A batch size is that of all replicas together."""

  def __init__(
    self,
    model_fn: Callable[..., Any],
    model_dir: str | None = None,
    config: Any = None,
    params: dict[str, Any] | None = None,
    warm_start_from: Any = None,
    train_batch_size: int | None = None,
    eval_batch_size: int | None = None,
    predict_batch_size: int | None = None,
  ) -> None:
    super().__init__(model_fn, model_dir, config, params, warm_start_from)
    is_distributed = config.train_distribute or config.eval_distribute
    if is_distributed and self._options.iterations_per_loop > 1:
      raise NotImplementedError(
        "iterations_per_loop > 1 is not supported with distribution strategies."
      )
    replicas = self._options.num_replicas
    sizes = (train_batch_size, eval_batch_size, predict_batch_size)
    for mode, size in zip((TRAIN, EVAL, PREDICT), sizes):
      if size is None:
        continue
      if "batch_size" in self.params:
        raise ValueError(
          "batch_size cannot be passed in params beside such an argument."
        )
      if size < 1:
        raise ValueError(f"A batch size must be positive, but is {size}.")
      if size % replicas:
        raise ValueError(
          f"The batch size {size} must be divisible by the {replicas} replicas."
        )
      self._batch_sizes[mode] = size // replicas

  def _program(
    self, mode: str, feeds: _estimators.Feeds
  ) -> tuple[tf.Operation, IPUEstimatorSpec]:
    specs = []

    def step(*elements: Nest, **features: tf.Tensor) -> tf.Operation:
      specs.append(self._spec(mode, *(elements or [features])))
      spec = specs[-1]
      with tf.control_dependencies([spec.train_op] if mode == TRAIN else []):
        return feeds.outfeed.enqueue(_for_the_host(spec))

    count = self._options.iterations_per_loop
    return loops.repeat(count, step, [], feeds.infeed), specs[-1]

  def _spec(self, mode: str, features: Nest, *labels: Nest) -> IPUEstimatorSpec:
    """Calls the user's `model_fn` for one batch, and checks what it does."""
    if len(labels) > 1:
      raise ValueError(
        "A dataset's element is expected 1 or 2 elements, not "
        f"{1 + len(labels)}."
      )
    label = labels[0] if labels and mode != PREDICT else None
    takes_labels = "labels" in inspect.signature(self._user_fn).parameters
    if label is not None and not takes_labels:
      raise ValueError(
        "model_fn does not take labels, but input_fn gives them."
      )
    spec = self._call_user(
      self._user_fn, features=features, labels=label, mode=mode
    )
    if not isinstance(spec, (IPUEstimatorSpec, tf.estimator.EstimatorSpec)):
      raise ValueError(
        "model_fn must return an EstimatorSpec or an IPUEstimatorSpec."
      )
    given = spec._asdict().items()
    spec = IPUEstimatorSpec(**{k: v for k, v in given if k in _Fields._fields})
    if mode == TRAIN:
      self._check_training(spec)
    elif mode == EVAL and bool(spec.eval_metric_ops) == bool(spec.eval_metrics):
      rule = (
        "cannot contain both" if spec.eval_metrics else "must contain either"
      )
      raise ValueError(f"The spec {rule} eval_metric_ops and eval_metrics.")
    return spec

  def _check_training(self, spec: IPUEstimatorSpec) -> None:
    if spec.host_call and self._options.iterations_per_loop > 1:
      raise ValueError("host_call is not allowed for iterations_per_loop > 1.")
    graph = tf.compat.v1.get_default_graph()
    step = tf.compat.v1.train.get_global_step()
    for outer, inner in graph.captures:
      is_written = any(op.type.startswith("Assign") for op in inner.consumers())
      if outer is getattr(step, "handle", None) and is_written:
        raise ValueError(
          "Illegal increment of the global step in model_fn. The estimator "
          "advances it, so do not give it to the optimizer."
        )
    definition = graph.as_graph_def()
    bodies = [
      definition.node,
      *(f.node_def for f in definition.library.function),
    ]
    if self._options.num_replicas > 1 and not any(
      markers.kind_of(node) is markers.Kind.SUM
      for body in bodies
      for node in body
    ):
      raise ValueError(
        "This is not a valid replicated training graph, since it sums nothing "
        "over the replicas. Use CrossReplicaOptimizer."
      )

  def _results(self, spec: IPUEstimatorSpec, stacked: Nest) -> dict[str, Any]:
    if spec.mode == PREDICT:
      return {"predictions": stacked}
    loss = stacked["loss"]
    if spec.mode == EVAL:
      if spec.eval_metrics:
        function, values = spec.eval_metrics
        metrics = _estimators.call_with(function, _unpacked(values, stacked))
      else:
        values = _unpacked(dict.fromkeys(spec.eval_metric_ops), stacked)
        metrics = {name: self._last_value(x) for name, x in values.items()}
      return {"loss": _estimators.mean(loss), "eval_metric_ops": metrics}
    is_replicated = self._options.num_replicas > 1
    if is_replicated and self._options.iterations_per_loop == 1:
      loss = loss[:, 0]
    results = {"loss": _estimators.mean(loss)}
    if spec.host_call:
      function, values = spec.host_call
      first = [
        x[0, 0] if is_replicated else x[0] for x in _unpacked(values, stacked)
      ]
      results["train_op"] = function(*first)
    return results

  def _last_value(self, values: tf.Tensor) -> tuple[tf.Tensor, tf.Operation]:
    """Returns a metric of the last step's value, averaged over replicas."""
    last = tf.cast(values[-1], tf.float32)
    if self._options.num_replicas > 1:
      last = tf.reduce_mean(last, axis=0)
    with tf.control_dependencies(None):
      kept = tf.compat.v1.Variable(
        0.0,
        shape=tf.TensorShape(None),
        trainable=False,
        collections=[tf.compat.v1.GraphKeys.LOCAL_VARIABLES],
      )
      value = tf.identity(kept)
    return value, tf.group(kept.assign(last))


def _for_the_host(spec: IPUEstimatorSpec) -> Nest:
  """Returns what a step puts in its outfeed: the loss, and values by number."""
  if spec.mode == PREDICT:
    return spec.predictions
  pair = spec.host_call if spec.mode == TRAIN else spec.eval_metrics
  values = pair[1] if pair else []
  if spec.mode == EVAL and spec.eval_metric_ops:
    values = {name: _updated(x) for name, x in spec.eval_metric_ops.items()}
  numbered = {str(i): x for i, x in enumerate(tf.nest.flatten(values))}
  return {"loss": spec.loss, **numbered}


def _unpacked(structure: Nest, stacked: dict[str, tf.Tensor]) -> Nest:
  values = [stacked[str(i)] for i in range(len(stacked) - 1)]
  return tf.nest.pack_sequence_as(structure, values)


def _updated(metric: Any) -> tf.Tensor:
  """Returns the value that a metric has after this batch."""
  return metric.result() if hasattr(metric, "result") else metric[1]


def _check_pair(name: str, pair: Any, kinds: tuple[type, ...]) -> None:
  if pair is None:
    return
  if not isinstance(pair, tuple):
    raise TypeError(
      f"`{name}` must be a tuple of a function and its arguments."
    )
  if len(pair) != 2:
    raise ValueError(f"`{name}` must have two elements, but has {len(pair)}.")
  if not callable(pair[0]):
    raise TypeError(f"The first element of `{name}` must be callable.")
  if not isinstance(pair[1], kinds):
    allowed = " or a ".join(kind.__name__ for kind in kinds)
    raise TypeError(f"The second element of `{name}` must be a {allowed}.")
