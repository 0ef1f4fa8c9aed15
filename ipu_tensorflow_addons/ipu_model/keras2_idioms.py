"""Has Keras 3 and today's TensorFlow accept what programs for 2.6 write."""

from __future__ import annotations

import contextlib
import os
import random
import tempfile
import types
from pathlib import Path
from typing import Any, Callable, Iterator

import keras
import tensorflow as tf

from ipu_tensorflow_addons.compat import v1
from ipu_tensorflow_addons.ipu_model import (
  keras2_hooks,
  keras2_layers,
  keras2_metrics,
  keras2_op_layers,
  keras2_optimizers,
  patching,
  replicas,
)
from ipu_tensorflow_addons.ipu_model.moved_names import namespaces

_Original = Callable[..., Any]

_LOSSES = (
  "kl_divergence",
  "log_cosh",
  "mean_absolute_error",
  "mean_absolute_percentage_error",
  "mean_squared_error",
  "mean_squared_logarithmic_error",
)
# What a path with no extension is a directory of.
_MODEL_FILE = "model.keras"
_WEIGHTS_SUFFIX = ".weights.h5"


def _replace(function_name: str, *homes: str) -> Callable[[_Original], None]:
  """As `patching.around`, for a function that has several homes."""

  def replace(replacement: _Original) -> None:
    holder = types.SimpleNamespace(
      f=getattr(namespaces(homes[0])[0], function_name)
    )
    patching.around(holder, "f")(replacement)
    for namespace in (n for name in homes for n in namespaces(name)):
      vars(namespace)[function_name] = holder.f

  return replace


def _accept_shapes() -> None:
  @_replace("Input", "", "layers")
  def _(
    original: _Original, shape: Any = None, *args: Any, **kwargs: Any
  ) -> Any:
    if "batch_input_shape" in kwargs:
      kwargs["batch_shape"] = kwargs.pop("batch_input_shape")
    return original(
      (shape,) if isinstance(shape, int) else shape, *args, **kwargs
    )

  @patching.around(keras.layers.Layer, "__init__")
  def _(original: _Original, layer: Any, *args: Any, **kwargs: Any) -> None:
    if "batch_input_shape" in kwargs:
      kwargs["input_shape"] = tuple(kwargs.pop("batch_input_shape"))[1:]
    for unused in ("batch_size", "fused"):
      kwargs.pop(unused, None)
    if isinstance(kwargs.get("dtype"), (tf.DType, type)):
      kwargs["dtype"] = tf.as_dtype(kwargs["dtype"]).name
    original(layer, *args, **kwargs)

  def add_weight(
    original: _Original, owner: Any, *args: Any, **kwargs: Any
  ) -> Any:
    if args and isinstance(args[0], str):
      kwargs.update(zip(("name", "shape", "dtype", "initializer"), args))
      args = ()
    return original(owner, *args, **kwargs)

  for cls in (keras.layers.Layer, keras.metrics.Metric):
    patching.around(cls, "add_weight")(add_weight)


@contextlib.contextmanager
def _under_suffix(path: Path) -> Iterator[str]:
  """Yields a name that Keras 3 takes for weights, close to `path`."""
  with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
    yield os.path.join(scratch, "w" + _WEIGHTS_SUFFIX)


def _accept_paths() -> None:
  def save(
    original: _Original, model: Any, filepath: Any, *args: Any, **kwargs: Any
  ) -> Any:
    for name in ("options", "save_format", "save_traces", "signatures"):
      kwargs.pop(name, None)
    if isinstance(filepath, (str, os.PathLike)):
      path = Path(filepath)
      if path.suffix not in (".h5", ".hdf5", ".keras"):
        path.mkdir(parents=True, exist_ok=True)
        filepath = path / _MODEL_FILE
    return original(model, filepath, *args, **kwargs)

  def in_directory(filepath: Any) -> Any:
    if (
      isinstance(filepath, (str, os.PathLike))
      and Path(filepath, _MODEL_FILE).is_file()
    ):
      return Path(filepath, _MODEL_FILE)
    return filepath

  patching.around(keras.Model, "save")(save)
  _replace("save_model", "models")(save)

  @_replace("load_model", "models")
  def _(original: _Original, filepath: Any, *args: Any, **kwargs: Any) -> Any:
    return original(in_directory(filepath), *args, **kwargs)

  @patching.around(keras.Model, "save_weights")
  def _(
    original: _Original, model: Any, filepath: Any, *args: Any, **kwargs: Any
  ) -> None:
    kwargs.pop("save_format", None)
    path = Path(filepath)
    if path.name.endswith((_WEIGHTS_SUFFIX, ".weights.json")):
      original(model, filepath, *args, **kwargs)
    elif path.suffix in (".h5", ".hdf5"):
      path.parent.mkdir(parents=True, exist_ok=True)
      with _under_suffix(path) as name:
        original(model, name)
        os.replace(name, path)
    else:  # As in Keras 2, a TensorFlow checkpoint.
      tf.train.Checkpoint(model).write(os.fspath(filepath))
      tf.compat.v1.train.update_checkpoint_state(
        os.fspath(path.parent), path.name
      )

  @patching.around(keras.Model, "load_weights")
  def _(
    original: _Original, model: Any, filepath: Any, *args: Any, **kwargs: Any
  ) -> Any:
    if os.path.exists(f"{filepath}.index"):
      return (
        tf.train.Checkpoint(model).read(os.fspath(filepath)).expect_partial()
      )
    path = Path(in_directory(filepath))
    if path.suffix in (".h5", ".hdf5") and _has_keras_3_weights(path):
      with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, "w" + _WEIGHTS_SUFFIX)
        link.symlink_to(path.absolute())
        return original(model, link, *args, **kwargs)
    return original(model, path, *args, **kwargs)

  @patching.around(keras.callbacks.ModelCheckpoint, "__init__")
  def _(
    original: _Original, callback: Any, filepath: Any, *args: Any, **kwargs: Any
  ) -> None:
    only_weights = kwargs.get("save_weights_only", args[3:4] and args[3])
    original(
      callback,
      "x" + (_WEIGHTS_SUFFIX if only_weights else ".keras"),
      *args,
      **kwargs,
    )
    callback.filepath = os.fspath(filepath)


def _has_keras_3_weights(path: Path) -> bool:
  import h5py

  with h5py.File(path) as file:
    return "vars" in file


def _accept_names() -> None:
  def name(variable: Any) -> str:
    # Keras itself needs the bare name.
    bare = vars(variable)["_name"]
    return bare if patching.called_by_library(1) else f"{variable.path}:0"

  keras.Variable.name = property(name)


def _restore_removed() -> None:
  experimental = patching.module("tensorflow.keras.layers.experimental")
  patching.provide(f"{experimental.__name__}.preprocessing", keras.layers)
  for layers in namespaces("layers"):
    vars(layers)["experimental"] = experimental
  schedules = keras.optimizers.schedules
  for root in namespaces(""):
    vars(root)["experimental"] = types.SimpleNamespace(
      CosineDecay=schedules.CosineDecay,
      CosineDecayRestarts=schedules.CosineDecayRestarts,
    )
  for namespace in (*namespaces("losses"), *namespaces("metrics")):
    for name in _LOSSES:
      vars(namespace).setdefault(name, keras.losses.get(name))
  for precision in namespaces("mixed_precision"):
    vars(precision)["experimental"] = types.SimpleNamespace(
      Policy=precision.Policy, set_policy=precision.set_global_policy
    )
  vars(tf.compat.v1.nn.rnn_cell)["LSTMStateTuple"] = v1.LSTMStateTuple

  def reset_states(model: Any) -> None:
    for layer in model._flatten_layers(include_self=False):
      if getattr(layer, "stateful", False) and hasattr(layer, "reset_state"):
        layer.reset_state()

  def noise_shape(dropout: Any, inputs: tf.Tensor) -> list[int] | None:
    sizes = dropout.noise_shape
    return sizes and [n or inputs.shape[i] for i, n in enumerate(sizes)]

  keras.Model.reset_states = reset_states
  keras.layers.Dropout._get_noise_shape = noise_shape


def _restore_backend() -> None:
  def on_tensorflows_variable(
    original: _Original, x: Any, *args: Any, **kwargs: Any
  ) -> Any:
    x = x.value if isinstance(x, keras.Variable) else x
    return original(x, *args, **kwargs)

  # Only `tf.keras` has kept Keras 2's functions.
  for name, value in vars(tf.keras.backend).items():
    vars(keras.backend).setdefault(name, value)
  for name in ("get_value", "set_value"):
    _replace(name, "backend")(on_tensorflows_variable)


def _seed_as_tensorflow_does() -> None:
  @patching.around(keras.random.SeedGenerator, "next")
  def _(original: _Original, generator: Any, *args: Any, **kwargs: Any) -> Any:
    if isinstance(generator.state.value, tf.Variable):
      replicas.mark_as_seed(generator.state.value)
    return original(generator, *args, **kwargs)

  @patching.around(tf.random, "set_seed")
  def _(original: _Original, seed: int | None) -> None:
    original(seed)
    random.seed(seed)  # Keras 3's initializers and dropout draw seeds from it.


def install() -> None:
  _accept_shapes()
  _accept_paths()
  _accept_names()
  _restore_removed()
  _restore_backend()
  _seed_as_tensorflow_does()
  keras2_hooks.install()
  keras2_layers.install()
  keras2_metrics.install()
  keras2_op_layers.install()
  keras2_optimizers.install()
