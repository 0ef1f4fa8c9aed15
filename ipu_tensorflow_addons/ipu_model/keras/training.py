"""Runs `fit`, `evaluate` and `predict`, with the callbacks of IPU Keras."""

from __future__ import annotations

import concurrent.futures
import contextlib
import functools
from typing import Any, Callable, Container, Dict, Iterator, Sequence

import numpy as np
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer, Model, Nest
from ipu_tensorflow_addons.compat import KERAS_3, models, tf_internals
from ipu_tensorflow_addons.ipu_model.keras import (
  feeds,
  programs,
  run_configs,
  settings,
)

Logs = Dict[str, Any]
# A sequence of callbacks, a `CallbackList` or None.
Callbacks = Any
Hook = Callable[..., None]

# By name, how a metric's values on the replicas become the one that is logged.
_REDUCTIONS: dict[str, Callable[[np.ndarray], Nest]] = {
  "NONE": lambda rows: rows[-1],
  "LIST": lambda rows: rows,
  "SUM": lambda rows: rows.sum(0),
  "MEAN": lambda rows: rows.mean(0),
}

# `tf.summary.scalar` would give this, but needs TensorBoard to be installed.
_SCALAR_METADATA = tf.compat.v1.SummaryMetadata(
  plugin_data={"plugin_name": "scalars"}
)


class _Loop:
  """Runs epochs of a model on a feed, and calls the hooks of its batches."""

  def __init__(self, model: Model, mode: str, feed: feeds.Feed) -> None:
    options = settings.required(model)
    self._model, self._feed = model, feed
    self.config = run_configs.make(
      model, options, mode, feed.inputs, feed.batches
    )
    self._program = programs.get(model, options, self.config, feed.spec)
    self.log_names = self._program.log_names
    self._program.counter.assign(0)
    if mode == "train" and not KERAS_3:  # TensorBoard writes its graph.
      model.__dict__["train_tf_function"] = self._program.function

  def callback_list(
    self, given: Callbacks, verbose: int | str, epochs: int = 1
  ) -> keras.callbacks.CallbackList:
    """Returns the callbacks, with any history and progress bar added."""
    if isinstance(given, keras.callbacks.CallbackList):
      return given
    verbose = 1 if verbose == "auto" else verbose
    steps = self.config.steps
    if self.config.asynchronous:
      steps *= self.config.replicas
    return keras.callbacks.CallbackList(
      given,
      add_history=self.config.mode == "train",
      add_progbar=verbose != 0,
      model=self._model,
      verbose=verbose,
      epochs=epochs,
      steps=steps,
    )

  def _logs(self, rows: Nest) -> Logs:
    """Combines the replicas' outputs of one step."""
    reduce = _REDUCTIONS[self.config.metric_reduction]
    if self.config.mode != "predict":
      return {name: _plain(reduce(rows[name])) for name in self.log_names}
    if self.config.metric_reduction == "NONE":
      reduce = np.concatenate
    return {
      "outputs": tf.nest.map_structure(
        lambda y: y if y.ndim == 1 else reduce(y), rows
      )
    }

  def run_epoch(self, callbacks: keras.callbacks.CallbackList) -> list[Logs]:
    """Runs an epoch, and returns its last logs, or all of them for predict."""
    config, model = self.config, self._model
    begin = getattr(callbacks, f"on_{config.mode}_batch_begin")
    end = getattr(callbacks, f"on_{config.mode}_batch_end")
    model.reset_metrics()
    if config.mode == "train" and tf_internals.summary_state.writer is not None:
      end = functools.partial(_after_summaries, end)
    iterator = self._feed.iterator(config.steps * config.replicas)
    logs: list[Logs] = []
    for first in range(0, config.steps, config.steps_per_execution):
      if not config.asynchronous:
        begin(first)
      steps = self._program(iterator)
      if config.mode != "predict":
        logs.clear()
      logs += map(self._logs, steps)
      if config.asynchronous:
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
          thread.submit(
            self._call_batch_hooks, begin, end, first, steps
          ).result()
      else:
        end(first + config.steps_per_execution - 1, logs[-1])
      if config.mode == "train" and model.stop_training:
        break
    return logs

  def _call_batch_hooks(
    self, begin: Hook, end: Hook, first: int, steps: Sequence[Nest]
  ) -> None:
    """Calls the hooks for each replica's batch in each step of an execution."""
    count = self.config.replicas
    for batch in range(len(steps) * count):
      step, replica = divmod(batch, count)
      own = tf.nest.map_structure(
        lambda rows, r=replica: rows[r : r + 1], steps[step]
      )
      begin(first * count + batch)
      end(first * count + batch, self._logs(own))


def _plain(value: np.ndarray) -> float | np.ndarray:
  return value if value.ndim else value.item()


def _after_summaries(end: Hook, step: int, logs: Logs) -> None:
  """Writes a summary of each scalar log, and then calls the end hook."""
  for name, value in logs.items():
    if np.ndim(value) == 0:
      tf.compat.v2.summary.write(
        f"batch_{name}", tf.cast(value, tf.float32), step, _SCALAR_METADATA
      )
  end(step, logs)


def _check_call(model: Model, method: str) -> None:
  is_compiled = getattr(
    model, "compiled", getattr(model, "_is_compiled", False)
  )
  if method != "predict" and not is_compiled:
    raise RuntimeError(
      "You must compile your model before training/testing. Call `compile`."
    )
  if tf.inside_function():
    raise RuntimeError(
      f"Detected a call to `Model.{method}` inside a `tf.function`. It traces "
      "its own program, so move the call out."
    )
  if model.run_eagerly:
    raise RuntimeError(
      "Keras models cannot run eagerly on an IPU. Unset `run_eagerly`."
    )


@contextlib.contextmanager
def _trainable_as_compiled(model: Model) -> Iterator[None]:
  """Gives each layer, for a while, the `trainable` that it had at `compile`."""

  def restore(states: Sequence[tuple[Layer, bool]]) -> None:
    for (
      layer,
      is_trainable,
    ) in states:  # Setting a layer's sets those inside it.
      if layer.trainable != is_trainable:
        layer.trainable = is_trainable

  before = [(layer, layer.trainable) for layer in models.layers_of(model)]
  restore(settings.required(model).trainable)
  try:
    yield
  finally:
    restore(before)


def _run_test(loop: _Loop, callbacks: keras.callbacks.CallbackList) -> Logs:
  callbacks.on_test_begin()
  logs = loop.run_epoch(callbacks)[-1]
  callbacks.on_test_end(logs)
  return logs


def fit(
  model: Model,
  x: Nest = None,
  y: Nest = None,
  batch_size: int | None = None,
  epochs: int = 1,
  verbose: int | str = "auto",
  callbacks: Callbacks = None,
  validation_split: float = 0.0,
  validation_data: Nest = None,
  shuffle: bool | str = True,
  class_weight: dict[int, float] | None = None,
  sample_weight: Nest = None,
  initial_epoch: int = 0,
  steps_per_epoch: int | None = None,
  validation_steps: int | None = None,
  validation_batch_size: int | None = None,
  validation_freq: int | Container[int] = 1,
) -> keras.callbacks.History:
  """Trains a model, with the arguments of Keras 2's `Model.fit`."""
  _check_call(model, "fit")
  if validation_split and validation_data is None:
    (x, y, sample_weight), validation_data = feeds.split(
      (x, y, sample_weight), validation_split
    )
  feed = feeds.Feed(
    x,
    y,
    sample_weight,
    batch_size=batch_size,
    steps=steps_per_epoch,
    epochs=epochs - initial_epoch,
    shuffle=shuffle,
    class_weight=class_weight,
  )
  with _trainable_as_compiled(model):
    training = _Loop(model, "train", feed)
    weights = list(model.trainable_weights)
  if isinstance(validation_freq, int):
    validation_freq = range(0, epochs + 1, validation_freq)

  def validate() -> Logs:
    parts = (
      validation_data
      if isinstance(validation_data, (list, tuple))
      else [validation_data]
    )
    feed = feeds.Feed(
      *parts,
      batch_size=validation_batch_size or batch_size,
      steps=validation_steps,
    )
    logs = _run_test(_Loop(model, "test", feed), callbacks)
    return {f"val_{name}": value for name, value in logs.items()}

  callbacks = training.callback_list(callbacks, verbose, epochs)
  logs: Logs = {}
  model.stop_training = False
  callbacks.on_train_begin()
  # Keras 3's BackupAndRestore has set this.
  initial_epoch = getattr(model, "_initial_epoch", None) or initial_epoch
  for epoch in range(initial_epoch, epochs):
    callbacks.on_epoch_begin(epoch)
    logs = dict(training.run_epoch(callbacks)[-1])
    if validation_data is not None and epoch + 1 in validation_freq:
      logs.update(validate())
    callbacks.on_epoch_end(epoch, logs)
    if model.stop_training:
      break
  if getattr(model.optimizer, "use_ema", False):
    model.optimizer.finalize_variable_values(weights)
  callbacks.on_train_end(logs)
  return model.history


def evaluate(
  model: Model,
  x: Nest = None,
  y: Nest = None,
  batch_size: int | None = None,
  verbose: int | str = "auto",
  sample_weight: Nest = None,
  steps: int | None = None,
  callbacks: Callbacks = None,
  return_dict: bool = False,
) -> Nest:
  """Returns the loss and the metrics, as Keras 2's `Model.evaluate` does."""
  _check_call(model, "evaluate")
  loop = _Loop(
    model,
    "test",
    feeds.Feed(x, y, sample_weight, batch_size=batch_size, steps=steps),
  )
  logs = _run_test(loop, loop.callback_list(callbacks, verbose))
  if return_dict:
    return logs
  values = [logs[name] for name in loop.log_names]
  return values[0] if len(values) == 1 else values


def predict(
  model: Model,
  x: Nest,
  batch_size: int | None = None,
  verbose: int | str = 0,
  steps: int | None = None,
  callbacks: Callbacks = None,
) -> Nest:
  """Returns a model's outputs, as Keras 2's `Model.predict` does."""
  _check_call(model, "predict")
  loop = _Loop(
    model, "predict", feeds.Feed(x, batch_size=batch_size, steps=steps)
  )
  callbacks = loop.callback_list(callbacks, verbose)
  callbacks.on_predict_begin()
  outputs = [logs["outputs"] for logs in loop.run_epoch(callbacks)]
  callbacks.on_predict_end()
  return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *outputs)
