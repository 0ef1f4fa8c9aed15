"""Gives back names and methods of Keras 2.6 that Keras 3 has removed."""

from __future__ import annotations

import types
from typing import Any

import keras
import tensorflow as tf

from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching, v1
from ipu_tensorflow_addons.ipu_model import modules
from ipu_tensorflow_addons.ipu_model.keras2 import namespaces, optimizer_v2

_LOSS_FUNCTIONS = (
  "kl_divergence",
  "log_cosh",
  "mean_absolute_error",
  "mean_absolute_percentage_error",
  "mean_squared_error",
  "mean_squared_logarithmic_error",
)

# The modules of `keras.optimizer_v2`, each with the class that it defines.
_OPTIMIZER_MODULES = {
  "adadelta": "Adadelta",
  "adagrad": "Adagrad",
  "adam": "Adam",
  "adamax": "Adamax",
  "ftrl": "Ftrl",
  "gradient_descent": "SGD",
  "nadam": "Nadam",
  "rmsprop": "RMSprop",
}


@patching.changes(
  adding=(
    "keras.experimental",
    "keras.layers.experimental",
    "keras.mixed_precision.experimental",
  ),
  when=KERAS_3,
)
def provide_experimental_namespaces() -> None:
  """Keras 2.6 has preprocessing, schedules and policies under these names."""
  layers = modules.module("tensorflow.keras.layers.experimental")
  modules.provide(f"{layers.__name__}.preprocessing", keras.layers)
  namespaces.update("layers", experimental=layers)

  schedules = types.SimpleNamespace(
    CosineDecay=keras.optimizers.schedules.CosineDecay,
    CosineDecayRestarts=keras.optimizers.schedules.CosineDecayRestarts,
  )
  namespaces.update("", experimental=schedules)

  policies = types.SimpleNamespace(
    Policy=keras.mixed_precision.Policy,
    set_policy=keras.mixed_precision.set_global_policy,
  )
  namespaces.update("mixed_precision", experimental=policies)


@patching.changes("keras.losses", "keras.metrics", when=KERAS_3)
def provide_loss_functions() -> None:
  """Keras 2.6 has functions such as `mean_squared_error` in both namespaces."""
  for namespace in namespaces.copies("losses") + namespaces.copies("metrics"):
    for name in _LOSS_FUNCTIONS:
      vars(namespace).setdefault(name, keras.losses.get(name))


@patching.changes(adding=("keras.optimizer_v2",), when=KERAS_3)
def provide_optimizer_modules() -> None:
  """Programs import optimizers and their base from this private package."""
  package = "keras.optimizer_v2"
  modules.module(
    f"{package}.optimizer_v2", OptimizerV2=optimizer_v2.OptimizerV2
  )
  modules.provide(
    f"{package}.learning_rate_schedule", keras.optimizers.schedules
  )
  for module, name in _OPTIMIZER_MODULES.items():
    modules.module(
      f"{package}.{module}", **{name: getattr(keras.optimizers, name)}
    )


@patching.changes(
  adding=("tensorflow.compat.v1.nn.rnn_cell.LSTMStateTuple",), when=KERAS_3
)
def provide_lstm_state_tuple() -> None:
  """TensorFlow takes this class from Keras 2, so with Keras 3 it has none."""
  vars(tf.compat.v1.nn.rnn_cell)["LSTMStateTuple"] = v1.LSTMStateTuple


@patching.changes("keras.backend", when=KERAS_3)
def provide_backend_functions() -> None:
  """Only `tf.keras.backend` has kept Keras 2's functions, and not `keras`'s."""
  for name, value in vars(tf.keras.backend).items():
    vars(keras.backend).setdefault(name, value)


@patching.changes(
  adding=("keras.backend.in_test_phase", "keras.backend.in_train_phase"),
  when=KERAS_3,
)
def provide_phase_functions() -> None:
  """Layers for Keras 2 choose between two values with these."""

  def in_train_phase(x: Any, alt: Any, training: Any = None) -> Any:
    if training is None:  # It is then that of the layer that is being called.
      state = keras_internals.module("backend.common.global_state")
      context = state.get_global_attribute("current_call_ctx")
      training = getattr(context, "training", None)
    if tf.is_tensor(training):
      return keras.backend.switch(training, x, alt)
    chosen = x if training else alt
    return chosen() if callable(chosen) else chosen

  namespaces.update(
    "backend",
    in_train_phase=in_train_phase,
    in_test_phase=lambda x, alt, training=None: in_train_phase(
      alt, x, training
    ),
  )


@patching.changes(
  "keras.backend.get_value", "keras.backend.set_value", when=KERAS_3
)
def get_and_set_keras_variables() -> None:
  """Programs give these a weight, but they know only TensorFlow's variables."""

  def unwrap(
    function: patching.Function, x: Any, *args: Any, **kwargs: Any
  ) -> Any:
    if isinstance(x, keras_internals.Variable):
      x = x.value
    return function(x, *args, **kwargs)

  for name in ("get_value", "set_value"):
    patching.wrap(keras.backend, name, unwrap)
    namespaces.update("backend", **{name: getattr(keras.backend, name)})


@patching.adds("keras.Model.reset_states", when=KERAS_3)
def reset_stateful_layers(model: keras.Model) -> None:
  """In Keras 2, this resets every stateful layer of a model."""
  for layer in model._flatten_layers(include_self=False):
    if not getattr(layer, "stateful", False):
      continue
    if hasattr(layer, "reset_states"):  # A program's layer has Keras 2's name.
      layer.reset_states()
    elif hasattr(layer, "reset_state"):
      layer.reset_state()


@patching.adds("keras.layers.Dropout._get_noise_shape", when=KERAS_3)
def get_noise_shape(
  dropout: keras.layers.Dropout, inputs: tf.Tensor
) -> list[int] | None:
  """Subclasses of Keras 2's `Dropout` call this for the shape of their mask."""
  if dropout.noise_shape is None:
    return None
  return [
    size or inputs.shape[axis] for axis, size in enumerate(dropout.noise_shape)
  ]
