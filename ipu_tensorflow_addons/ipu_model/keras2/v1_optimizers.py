"""Lets a Keras 3 model train with a TensorFlow 1 optimizer."""

from __future__ import annotations

from typing import Any, Sequence

import keras
import tensorflow as tf

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.optimizers import interface
from ipu_tensorflow_addons.ipu_model.keras2 import optimizer_v2


class _TensorFlow1Optimizer(optimizer_v2.OptimizerV2):
  """A Keras optimizer that leaves its updates to a TensorFlow 1 optimizer."""

  def __init__(self, optimizer: tf.compat.v1.train.Optimizer) -> None:
    super().__init__(optimizer.get_name())
    self.optimizer = optimizer

  def get_gradients(
    self, loss: tf.Tensor, params: Sequence[keras.Variable]
  ) -> list[interface.Gradient]:
    variables = [weight.value for weight in params]
    return [g for g, _ in self.optimizer.compute_gradients(loss, variables)]

  def _backend_update_step(
    self,
    grads: Sequence[interface.Gradient],
    trainable_variables: Sequence[keras.Variable],
    learning_rate: _typing.TensorLike,
  ) -> None:
    variables = [weight.value for weight in trainable_variables]
    self.optimizer.apply_gradients(list(zip(grads, variables)))


@patching.wraps("keras.Model.compile", when=KERAS_3)
def accept_v1_optimizer(
  compile: patching.Function,
  model: keras.Model,
  optimizer: _typing.Optimizer = "rmsprop",
  *args: Any,
  **kwargs: Any,
) -> None:
  """Keras 2 compiles with a `tf.compat.v1.train.Optimizer` too."""
  if isinstance(optimizer, tf.compat.v1.train.Optimizer):
    with model.distribute_strategy.scope():
      optimizer = _TensorFlow1Optimizer(optimizer)
  compile(model, optimizer, *args, **kwargs)
