"""`ipu.ipu_session_run_hooks`: logs tensors from inside a program."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.compat import tf_internals
from ipu_tensorflow_addons.ipu_model.ipu import ipu_outfeed_queue

_Mode = ipu_outfeed_queue.IPUOutfeedMode


class IPULoggingTensorHook(tf.compat.v1.train.SessionRunHook):
  """Logs what a program gives to `log`, every so many runs or seconds."""

  LoggingMode = _Mode

  def __init__(
    self,
    every_n_iter: int | None = None,
    every_n_secs: float | None = None,
    at_end: bool = False,
    formatter: Callable[[dict[str, Any]], str] | None = None,
    logging_mode: _Mode = _Mode.LAST,
  ) -> None:
    if every_n_iter is not None and every_n_secs is not None:
      raise ValueError("Cannot provide both every_n_iter and every_n_secs.")
    is_periodic = every_n_iter is not None or every_n_secs is not None
    if not is_periodic and not at_end:
      raise ValueError(
        "One of every_n_iter, every_n_secs and at_end should be provided."
      )
    self._timer = None
    if is_periodic:
      self._timer = tf.compat.v1.train.SecondOrStepTimer(
        every_n_secs, every_n_iter
      )
    self._at_end, self._formatter = at_end, formatter
    self._outfeed = ipu_outfeed_queue.IPUOutfeedQueue(outfeed_mode=logging_mode)

  def log(self, tensors: Nest) -> tf.Operation:
    """Returns the operation that logs. The program must depend on it."""
    if self._outfeed.enqueued:
      raise RuntimeError("Cannot use this hook's `log` more than once.")
    if not isinstance(tensors, dict):
      flat = tf.nest.flatten(tensors)
      if not all(isinstance(x, tf.Tensor) for x in flat):
        raise TypeError(
          f"Expected `tf.Tensor`s or a dict, but got {tensors!r}."
        )
      tensors = {x.name: x for x in flat}
    return self._outfeed.enqueue(tensors)

  def begin(self) -> None:
    if not self._outfeed.enqueued:
      raise RuntimeError(
        "Did you forget to call the log function of this hook?"
      )
    self._values, self._runs = self._outfeed.dequeue(), 0
    if self._timer:
      self._timer.reset()

  def after_run(self, run_context: Any, run_values: Any) -> None:
    if self._timer and self._timer.should_trigger_for_step(self._runs):
      seconds, _ = self._timer.update_last_triggered_step(self._runs)
      self._write(run_context.session, seconds)
    self._runs += 1

  def end(self, session: Any) -> None:
    if self._at_end:
      self._write(session, None)

  def _write(self, session: Any, seconds: float | None) -> None:
    values = session.run(self._values)
    if self._formatter:
      line = self._formatter(values)
    else:
      line = ", ".join(f"{name} = {value}" for name, value in values.items())
      line += "" if seconds is None else f" ({seconds:.3f} sec)"
    tf_internals.tf_logging.info(line)
