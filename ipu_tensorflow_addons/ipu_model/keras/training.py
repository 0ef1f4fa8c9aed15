"""`fit`, `evaluate` and `predict`, with the callbacks of IPU Keras."""

from __future__ import annotations

import concurrent.futures
from typing import Any, Callable, Sequence

import numpy as np
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.ipu_model.keras import feeds, plans, programs

_REDUCTIONS: dict[str, Callable[[np.ndarray], Any]] = {
  "NONE": lambda rows: rows[-1],
  "LIST": lambda rows: rows,
  "SUM": lambda rows: rows.sum(0),
  "MEAN": lambda rows: rows.mean(0),
}


class _Loop:
  """Runs epochs of a model on a feed, and calls the hooks of its batches."""

  def __init__(self, model: Any, mode: str, feed: feeds.Feed) -> None:
    if mode != "predict":
      _require_compiled(model)
    options = vars(model)["_ipu_settings"]
    self._model, self._feed = model, feed
    self.plan = plans.make(model, options, mode, feed.inputs, feed.batches)
    self._program = programs.get(model, options, self.plan, feed.spec)
    self.names = self._program.log_names

  def callbacks(self, given: Any, verbose: Any, epochs: int = 1) -> Any:
    if isinstance(given, keras.callbacks.CallbackList):
      return given
    verbose = 1 if verbose == "auto" else verbose
    return keras.callbacks.CallbackList(
      given,
      add_history=self.plan.mode == "train",
      add_progbar=verbose != 0,
      model=self._model,
      verbose=verbose,
      epochs=epochs,
      steps=self.plan.steps
      * (self.plan.replicas if self.plan.asynchronous else 1),
    )

  def _logs(self, rows: Any) -> dict[str, Any]:
    """Combines the replicas' outputs of one step."""
    reduce = _REDUCTIONS[self.plan.metric_reduction]
    if self.plan.mode != "predict":
      return {name: reduce(rows[name]).tolist() for name in self.names}
    if self.plan.metric_reduction == "NONE":
      reduce = np.concatenate
    return {
      "outputs": tf.nest.map_structure(
        lambda y: y if y.ndim == 1 else reduce(y), rows
      )
    }

  def epoch(self, callbacks: Any) -> list[dict[str, Any]]:
    """Returns the logs of every step for predict, and else of the last."""
    plan, model = self.plan, self._model
    begin, end = (
      getattr(callbacks, f"on_{plan.mode}_batch_{x}") for x in ("begin", "end")
    )
    self._program.reset_metrics()
    iterator = self._feed.iterator(plan.steps * plan.replicas)
    logs: list[dict[str, Any]] = []
    for first in range(0, plan.steps, plan.steps_per_execution):
      if not plan.asynchronous:
        begin(first)
      steps = self._program(iterator)
      logs = logs if plan.mode == "predict" else []
      logs += map(self._logs, steps)
      if plan.asynchronous:
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
          thread.submit(self._for_each_batch, begin, end, first, steps).result()
      else:
        end(first + plan.steps_per_execution - 1, logs[-1])
      if plan.mode == "train" and model.stop_training:
        break
    return logs

  def _for_each_batch(
    self, begin: Any, end: Any, first: int, steps: Sequence[Any]
  ) -> None:
    count = self.plan.replicas
    for batch in range(len(steps) * count):
      step, replica = divmod(batch, count)
      own = tf.nest.map_structure(
        lambda rows, r=replica: rows[r : r + 1], steps[step]
      )
      begin(first * count + batch)
      end(first * count + batch, self._logs(own))


def _require_compiled(model: Any) -> None:
  if not (
    getattr(model, "compiled", False) or getattr(model, "_is_compiled", False)
  ):
    raise RuntimeError(
      "You must compile your model before training or testing it."
    )


def _test(loop: _Loop, callbacks: Any) -> dict[str, Any]:
  callbacks.on_test_begin()
  logs = loop.epoch(callbacks)[-1]
  callbacks.on_test_end(logs)
  return logs


def fit(
  model: Any,
  x: Any = None,
  y: Any = None,
  batch_size: int | None = None,
  epochs: int = 1,
  verbose: Any = "auto",
  callbacks: Any = None,
  validation_split: float = 0.0,
  validation_data: Any = None,
  shuffle: Any = True,
  class_weight: Any = None,
  sample_weight: Any = None,
  initial_epoch: int = 0,
  steps_per_epoch: int | None = None,
  validation_steps: int | None = None,
  validation_batch_size: int | None = None,
  validation_freq: Any = 1,
) -> Any:
  if validation_split and validation_data is None:
    (x, y, sample_weight), validation_data = feeds.split(
      (x, y, sample_weight), validation_split
    )
  feed = feeds.Feed(
    *(x, y, sample_weight),
    batch_size=batch_size,
    steps=steps_per_epoch,
    epochs=epochs - initial_epoch,
    shuffle=shuffle,
    class_weight=class_weight,
  )
  training = _Loop(model, "train", feed)
  if isinstance(validation_freq, int):
    validation_freq = range(0, epochs + 1, validation_freq)

  def validate() -> dict[str, Any]:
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
    logs = _test(_Loop(model, "test", feed), callbacks)
    return {f"val_{name}": value for name, value in logs.items()}

  callbacks, logs = training.callbacks(callbacks, verbose, epochs), {}
  model.stop_training = False
  callbacks.on_train_begin()
  for epoch in range(initial_epoch, epochs):
    callbacks.on_epoch_begin(epoch)
    logs = dict(training.epoch(callbacks)[-1])
    if validation_data is not None and epoch + 1 in validation_freq:
      logs.update(validate())
    callbacks.on_epoch_end(epoch, logs)
    if model.stop_training:
      break
  callbacks.on_train_end(logs)
  return model.history


def evaluate(
  model: Any,
  x: Any = None,
  y: Any = None,
  batch_size: int | None = None,
  verbose: Any = "auto",
  sample_weight: Any = None,
  steps: int | None = None,
  callbacks: Any = None,
  return_dict: bool = False,
) -> Any:
  loop = _Loop(
    model,
    "test",
    feeds.Feed(x, y, sample_weight, batch_size=batch_size, steps=steps),
  )
  logs = _test(loop, loop.callbacks(callbacks, verbose))
  if return_dict:
    return logs
  values = [logs[name] for name in loop.names]
  return values[0] if len(values) == 1 else values


def predict(
  model: Any,
  x: Any,
  batch_size: int | None = None,
  verbose: Any = 0,
  steps: int | None = None,
  callbacks: Any = None,
) -> Any:
  loop = _Loop(
    model, "predict", feeds.Feed(x, batch_size=batch_size, steps=steps)
  )
  callbacks = loop.callbacks(callbacks, verbose)
  callbacks.on_predict_begin()
  outputs = [logs["outputs"] for logs in loop.epoch(callbacks)]
  callbacks.on_predict_end()
  return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *outputs)
