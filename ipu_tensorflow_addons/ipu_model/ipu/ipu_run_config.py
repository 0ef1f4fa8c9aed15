"""`ipu.ipu_run_config`: the options of an estimator."""

from __future__ import annotations

from typing import Any, NamedTuple

import tensorflow as tf

from ipu_tensorflow_addons.ipu_model import names, unmodelled
from ipu_tensorflow_addons.ipu_model.ipu.config import IPUConfig


def stock(name: str) -> Any:
  """Returns a class of `tf.estimator` or, without it, one that refuses."""
  try:
    return getattr(tf.compat.v1.estimator, name)
  except (AttributeError, ImportError):
    return unmodelled.stand_in(name, names.WITHOUT_ESTIMATORS)


class _Fields(NamedTuple):
  iterations_per_loop: int = 1
  ipu_options: IPUConfig | None = None
  num_replicas: int = 1
  num_shards: int = 1
  ordinal: int = 0
  prefetch_depth: int | None = None


class IPURunConfig(_Fields):
  """Says how many batches a run takes, and which IPUs it has."""

  def __init__(self, *args: Any, **kwargs: Any) -> None:
    needed, options = self.num_replicas * self.num_shards, self.ipu_options
    if options is None:
      if needed > 1:
        raise ValueError(
          "This IPURunConfig requires more than one device. Give `ipu_options`."
        )
      return
    if not isinstance(options, IPUConfig):
      raise TypeError(
        f"`ipu_options` must be an IPUConfig, but is {options!r}."
      )
    counts = tf.nest.flatten(options.auto_select_ipus or [])
    devices = len(counts or tf.nest.flatten(options.select_ipus))
    if not 0 <= self.ordinal < max(devices, 1):
      raise ValueError(
        f"Only {devices} devices are available to choose from, but `ordinal` "
        f"is {self.ordinal}."
      )
    if counts and counts[self.ordinal] != needed:
      raise ValueError(
        f"`IPURunConfig` is configured with {needed} IPUs, as replicas times "
        f"shards, but `ipu_options` is configured with {counts[self.ordinal]}."
      )


class RunConfig(stock("RunConfig")):  # type: ignore[misc]
  """`tf.estimator.RunConfig`, with an `IPURunConfig`."""

  def __init__(
    self,
    ipu_run_config: IPURunConfig | None = None,
    master: str | None = None,
    **kwargs: Any,
  ) -> None:
    super().__init__(**kwargs)
    self.ipu_run_config = ipu_run_config or IPURunConfig()
    if master is not None:
      self._master = master
