"""Provides this package's modules under the names that an SDK gives them."""

from __future__ import annotations

import importlib
import pkgutil
import sys
from importlib import util
from types import ModuleType, SimpleNamespace
from typing import Iterator

from ipu_tensorflow_addons.compat import patching, traces
from ipu_tensorflow_addons.ipu_model import ipu, modules, unmodelled
from ipu_tensorflow_addons.ipu_model.ipu import (
  _patches,
  _popdist_tensorflow,
  horovod,
  popdist,
)
from ipu_tensorflow_addons.ipu_model.ipu.distributed import popdist_strategy
from ipu_tensorflow_addons.ipu_model.ipu.ops import functional_ops
from ipu_tensorflow_addons.ipu_model.runtime import (
  batch_norm,
  loose_operations,
  placement,
  replica_variables,
  sessions,
  sharding,
  tracing,
  variables,
)

_IPU = "tensorflow.python.ipu"
_GENERATED_OPS = "tensorflow.compiler.plugin.poplar.ops"
_LIBRARIES = ("libpvti", "popdist")
# The modules of these packages are attributes of `ipu` too.
_OPENED = ("ops", "optimizers")


def patch_modules() -> list[ModuleType]:
  """Returns the modules that declare the patches which `ipu` needs."""
  return [
    sys.modules[__name__],
    _patches,
    batch_norm,
    loose_operations,
    placement,
    popdist_strategy,
    replica_variables,
    sessions,
    sharding,
    traces,
    tracing,
    variables,
  ]


def install() -> None:
  """Provides `tensorflow.python.ipu`, and patches TensorFlow to suit it."""
  patching.apply(*patch_modules())


@patching.changes(
  adding=("tensorflow.python.ipu", "tensorflow.compiler.plugin.poplar.ops")
)
def provide_ipu_modules() -> None:
  """Programs, and our Poplar back end, import IPU TensorFlow by these names."""
  modules.module(_IPU, outlined_function=functional_ops.outlined_function)
  for name, module in _public_modules(ipu):
    _provide(name, module)
  modules.provide("popdist.tensorflow", _popdist_tensorflow)
  modules.provide(f"{_IPU}.horovod.popdist_strategy", popdist_strategy)
  unmodelled.provide_refused()
  # Programs import these two only to learn their ranks, and to wait together.
  if not util.find_spec("horovod"):
    modules.provide("horovod.tensorflow", horovod)
  if not util.find_spec("mpi4py"):
    world = SimpleNamespace(
      Barrier=popdist.synchronize, Get_rank=horovod.rank, Get_size=horovod.size
    )
    modules.module("mpi4py.MPI", COMM_WORLD=world)


def _public_modules(package: ModuleType) -> Iterator[tuple[str, ModuleType]]:
  """Imports and yields the modules in a package, by their names within it."""
  for _, name, is_package in pkgutil.iter_modules(package.__path__):
    if name.startswith("_") or name.endswith("_test"):
      continue
    module = importlib.import_module(f"{package.__name__}.{name}")
    yield name, module
    if is_package:
      for child_name, child in _public_modules(module):
        yield f"{name}.{child_name}", child


def _provide(name: str, module: ModuleType) -> None:
  """Provides a module, such as "ops.nn_ops", wherever the SDK has it."""
  package, _, last_name = name.rpartition(".")
  if name in _LIBRARIES:
    modules.provide(name, module)
  elif last_name.startswith("gen_"):
    modules.provide(f"{_GENERATED_OPS}.{last_name}", module)
  else:
    modules.provide(f"{_IPU}.{name}", module)
    if package in _OPENED:
      modules.provide(f"{_IPU}.{last_name}", module)
