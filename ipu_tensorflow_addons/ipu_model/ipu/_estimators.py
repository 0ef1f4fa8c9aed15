"""The base of both estimators: `tf.estimator`, with many batches in a run."""

from __future__ import annotations

import functools
import inspect
import itertools
from typing import Any, Callable, Iterator, NamedTuple, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.ipu_model.ipu import (
  ipu_compiler,
  ipu_infeed_queue,
  ipu_outfeed_queue,
  ipu_run_config,
  scopes,
)

TRAIN, EVAL, PREDICT = "train", "eval", "infer"  # `tf.estimator.ModeKeys`.


class Feeds(NamedTuple):
  """The queues between the host and one of an estimator's programs."""

  infeed: ipu_infeed_queue.IPUInfeedQueue
  outfeed: ipu_outfeed_queue.IPUOutfeedQueue


class Base(ipu_run_config.stock("Estimator")):  # type: ignore[misc]
  """Runs `iterations_per_loop` batches on an IPU, each time its session runs.

  A subclass gives the program, and says what the host does with its outfeed.
  """

  def __init__(
    self,
    model_fn: Callable[..., Any],
    model_dir: str | None = None,
    config: ipu_run_config.RunConfig | None = None,
    params: dict[str, Any] | None = None,
    warm_start_from: Any = None,
  ) -> None:
    if not isinstance(config, ipu_run_config.RunConfig):
      raise ValueError(
        "`config` must be provided with type `ipu_run_config.RunConfig`."
      )
    if params is not None and not isinstance(params, dict):
      raise ValueError(f"`params` is expected to be of type dict: {params!r}.")
    if "input_fn" in (params or ()):
      raise ValueError("`params` cannot have the reserved keys ['input_fn'].")
    self._options, self._user_fn = config.ipu_run_config, model_fn
    self._batch_sizes: dict[str, int] = {}
    super().__init__(
      self._host_spec, model_dir, config, params, warm_start_from
    )

  def predict(
    self,
    input_fn: Callable[..., tf.data.Dataset],
    predict_keys: Sequence[str] | None = None,
    hooks: Sequence[Any] | None = None,
    checkpoint_path: str | None = None,
    yield_single_examples: bool = True,
    num_predictions: int | None = None,
  ) -> Iterator[Nest]:
    """Yields each step's results, or each of their rows, up to a number."""
    results = super().predict(input_fn, predict_keys, hooks, checkpoint_path)
    if yield_single_examples:
      results = itertools.chain.from_iterable(map(_rows, results))
    return itertools.islice(results, num_predictions)

  def export_saved_model(self, *args: Any, **kwargs: Any) -> None:
    raise NotImplementedError(
      "The IPU model does not model an estimator's export_saved_model. Export "
      "from a tf.estimator.Estimator with the same `model_dir`."
    )

  def _program(self, mode: str, feeds: Feeds) -> tuple[tf.Operation, Any]:
    """Returns what the IPU does in one run, and the user's spec."""
    raise NotImplementedError

  def _results(self, spec: Any, stacked: Nest) -> dict[str, Any]:
    """Returns arguments of the host's `EstimatorSpec`, from a run's outfeed."""
    raise NotImplementedError

  def _call_user(self, function: Callable[..., Any], **offered: Any) -> Any:
    """Calls a function with those of its optional arguments that it takes."""
    params, taken = dict(self.params), inspect.signature(function).parameters
    if offered["mode"] in self._batch_sizes:
      params["batch_size"] = self._batch_sizes[offered["mode"]]
    offered.update(params=params, config=self.config)
    return function(**{k: v for k, v in offered.items() if k in taken})

  def _host_spec(
    self, features: tf.data.Dataset, mode: str, params: Any
  ) -> Any:
    """The `model_fn` that `tf.estimator` sees. Its features are the dataset."""
    options, specs = self._options, []
    device = f"/device:IPU:{options.ordinal}"
    feeds = Feeds(
      ipu_infeed_queue.IPUInfeedQueue(features, device_ordinal=options.ordinal),
      ipu_outfeed_queue.IPUOutfeedQueue(device_ordinal=options.ordinal),
    )

    def program() -> tf.Operation:
      operation, spec = self._program(mode, feeds)
      specs.append(spec)
      return operation

    with scopes.ipu_scope(device):
      run = ipu_compiler.compile(program)
    spec = specs[-1]
    with tf.control_dependencies(tf.nest.flatten(run)):
      results = self._results(spec, feeds.outfeed.dequeue())
      if mode != PREDICT:
        step = tf.compat.v1.train.get_or_create_global_step()
        advanced = tf.group(step.assign_add(options.iterations_per_loop))
    if mode == TRAIN:
      results["train_op"] = tf.group(advanced, results.get("train_op", []))
    elif mode == EVAL:
      with tf.control_dependencies([advanced]):
        results["loss"] = tf.identity(results["loss"])
    setup = _Setup(options, feeds.infeed)
    hooks = {
      name: [setup, *(getattr(spec, name) or ())]
      for name in ("training_hooks", "evaluation_hooks", "prediction_hooks")
    }
    return tf.estimator.EstimatorSpec(mode, **results, **hooks)

  # The rest override `tf.estimator`'s private methods, as the SDK does.

  def _assert_members_are_not_overridden(self) -> None:
    pass

  def _get_features_and_labels_from_input_fn(
    self, input_fn: Callable[..., Any], mode: str
  ) -> tuple[tf.data.Dataset, None, list[Any]]:
    takes_params = "params" in inspect.signature(input_fn).parameters
    if mode in self._batch_sizes and not takes_params:
      raise ValueError(
        "input_fn must have params argument, for its batch size."
      )
    dataset = self._call_user(input_fn, mode=mode)
    if not isinstance(dataset, tf.compat.v2.data.Dataset):
      raise ValueError(f"input_fn must return Dataset, but gave {dataset!r}.")
    return dataset, None, []

  def _get_features_from_input_fn(
    self, input_fn: Callable[..., Any], mode: str
  ) -> tuple[tf.data.Dataset, list[Any]]:
    return self._get_features_and_labels_from_input_fn(input_fn, mode)[0], []

  def _convert_train_steps_to_hooks(
    self, steps: int | None, max_steps: int | None
  ) -> list[Any]:
    if max_steps is None:
      self._runs_in(steps)
    return [_Stop(steps, max_steps)]

  def _convert_eval_steps_to_hooks(self, steps: int | None) -> list[Any]:
    return super()._convert_eval_steps_to_hooks(self._runs_in(steps))

  def _runs_in(self, steps: int | None) -> int:
    if steps is None:
      raise ValueError("The number of steps must be specified, for an IPU.")
    runs, spare = divmod(steps, self._options.iterations_per_loop)
    if spare:
      raise ValueError(
        f"steps ({steps}) must be a multiple of iterations_per_loop "
        f"({self._options.iterations_per_loop})."
      )
    return runs


class _Setup(tf.compat.v1.train.SessionRunHook):
  """Configures the IPUs before a session, and starts its infeed."""

  def __init__(
    self,
    options: ipu_run_config.IPURunConfig,
    infeed: ipu_infeed_queue.IPUInfeedQueue,
  ) -> None:
    self._config, self._initializer = options.ipu_options, infeed.initializer

  def begin(self) -> None:
    if self._config is not None:
      self._config.configure_ipu_system()

  def after_create_session(self, session: Any, coord: Any) -> None:
    session.run(self._initializer)


class _Stop(tf.compat.v1.train.SessionRunHook):
  """Ends training. The stock hook takes a run for one step, and overshoots."""

  def __init__(self, steps: int | None, last_step: int | None) -> None:
    self._steps, self._last_step = steps, last_step

  def begin(self) -> None:
    self._step = tf.compat.v1.train.get_global_step()

  def after_create_session(self, session: Any, coord: Any) -> None:
    if self._last_step is None:
      self._last_step = session.run(self._step) + self._steps

  def after_run(self, run_context: Any, run_values: Any) -> None:
    if run_context.session.run(self._step) >= self._last_step:
      run_context.request_stop()


def mean(losses: tf.Tensor) -> tf.Tensor:
  return tf.reduce_mean(tf.cast(losses, tf.float32))


def call_with(function: Callable[..., Any], values: Nest) -> Any:
  """Calls a function with a dictionary's values by name, or others in order."""
  if isinstance(values, dict):
    return function(**values)
  return (
    function(*values) if isinstance(values, (list, tuple)) else function(values)
  )


def _rows(result: Nest) -> Iterator[Nest]:
  pack = functools.partial(tf.nest.pack_sequence_as, result)
  return map(pack, zip(*tf.nest.flatten(result)))
