"""What the tests of the built-in IPU model share.

A test file says that it needs the model by importing this module at its top
level, which installs it. With a Poplar SDK, the whole file is skipped.
"""

from __future__ import annotations

import contextlib
import importlib
import warnings
from typing import Any, Callable, Iterator

import pytest

from ipu_tensorflow_addons import ipu_model
from ipu_tensorflow_addons.testing import marks

if not ipu_model.install():
  pytest.skip(marks.NO_BUILT_IN_MODEL, allow_module_level=True)
tf: Any = importlib.import_module("tensorflow")
ipu: Any = importlib.import_module("tensorflow.python.ipu")


def strategy(ipus: int = 1, options: dict[str, Any] | None = None) -> Any:
  """Configures this many IPUs, and returns a strategy for them.

  `options` has any others, by their dotted names.
  """
  config = ipu.config.IPUConfig()
  config.from_dict(options or {})
  config.auto_select_ipus = ipus
  with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    config.configure_ipu_system()
  return ipu.ipu_strategy.IPUStrategy()


def on_each_replica(
  replicas: int,
  function: Callable[[], Any],
  options: dict[str, Any] | None = None,
) -> Any:
  """Runs a program, and returns its results with a row for each replica."""
  outfeed = ipu.ipu_outfeed_queue.IPUOutfeedQueue()
  program = tf.function(lambda: outfeed.enqueue(function()), autograph=False)
  strategy(replicas, options).run(program)
  return tf.nest.map_structure(
    lambda y: y.numpy()[0] if replicas > 1 else y.numpy(), outfeed.dequeue()
  )


@contextlib.contextmanager
def session() -> Iterator[Any]:
  """Opens a new TensorFlow 1 graph, and yields its session."""
  with tf.Graph().as_default(), tf.compat.v1.Session() as opened:
    yield opened


def compiled(function: Callable[..., Any], *inputs: Any) -> Any:
  """Returns the results of a function that is compiled for the first device."""
  with ipu.scopes.ipu_scope("/device:IPU:0"):
    return ipu.ipu_compiler.compile(function, inputs)
