"""Records what a model does, in this process or in the one that loads it."""

from __future__ import annotations

import base64
import importlib
import operator
import sys
from typing import Any, Callable, Sequence

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

from ipu_tensorflow_addons.compat import models
from ipu_tensorflow_addons.testing import subject

OUTPUTS, GRADIENTS, TRAINING = "outputs", "gradients", "training"
EXPORT = "export"

_STEPS = 2  # An optimizer's decay rates show only in the second.


def pack(nest: Any) -> Any:
  """Returns a nest of tensors, of any dtype, in a form that JSON can hold."""

  def text(tensor: Any) -> str:
    data = tf.io.serialize_tensor(tensor).numpy()
    return base64.b64encode(data).decode()

  return tf.nest.map_structure(lambda x: None if x is None else text(x), nest)


def unpack(nest: Any) -> Any:
  def tensor(text: str) -> tf.Tensor:
    data = base64.b64decode(text)
    return tf.io.parse_tensor(data, TensorProto.FromString(data).dtype)

  return tf.nest.map_structure(lambda x: x and tensor(x), nest)


def _loss(outputs: Any) -> tf.Tensor:
  """Returns a weighted sum of the float outputs, the same in any process."""
  generator = np.random.default_rng(0)
  total = tf.zeros([])
  for y in filter(subject.is_float, subject.leaves(outputs)):
    factors = generator.normal(size=y.shape).astype(np.float32)
    y = tf.cast(y, tf.float32)
    total += tf.reduce_sum(tf.where(tf.math.is_finite(y), y, 0) * factors)
  return total


def gradients(
  function: Callable[[Any], Any], inputs: Any, weights: Sequence[Any]
) -> list[tf.Tensor | None]:
  """Returns those of the float inputs, then those of the weights."""
  floats = list(filter(subject.is_float, subject.leaves(inputs)))
  with tf.GradientTape() as tape:
    tape.watch(floats)
    loss = _loss(function(inputs))
  return list(map(subject.dense, tape.gradient(loss, [*floats, *weights])))


def train(model: Any, inputs: Any, targets: Any, training: bool) -> list[Any]:
  """Returns the weights after some steps: Keras's own, if there are targets."""
  optimizer = getattr(model, "optimizer", None) or tf.keras.optimizers.SGD(0.1)
  for _ in range(_STEPS):
    if targets is not None:
      model.train_on_batch(inputs, targets)
      continue
    with tf.GradientTape() as tape:
      loss = _loss(model(inputs, training=training))
      loss += sum(tf.cast(penalty, tf.float32) for penalty in model.losses)
    weights = model.trainable_weights
    pairs = zip(tape.gradient(loss, weights), weights)
    if found := [pair for pair in pairs if pair[0] is not None]:
      optimizer.apply_gradients(found)
  return [tf.constant(weight) for weight in model.get_weights()]


def locate(definition: Any) -> list[str] | None:
  """Returns what another process needs to import a class or a function."""
  name = definition.__module__
  file = getattr(sys.modules.get(name), "__file__", None)
  if name == "__main__" or "<" in definition.__qualname__ or not file:
    return None
  depth = name.count(".") + 1 + file.endswith("__init__.py")
  root = file.rsplit("/", depth)[0]
  return [root, name, definition.__qualname__]


def _import(root: str, module: str, name: str) -> Any:
  if root not in sys.path:  # pytest can import a module that is not on it.
    sys.path.append(root)
  return operator.attrgetter(name)(importlib.import_module(module))


class _Loaded:
  """The model that this process loaded last, and what to do with it."""

  def load(self, path: str, job: dict[str, Any]) -> None:
    self.job, self.inputs = job, unpack(job["inputs"])
    if path.endswith(EXPORT):
      self.model = tf.saved_model.load(path)
      self.function = self.model.serve
      return
    for location in job["imports"]:
      _import(*location)
    objects = {name: _import(*at) for name, at in job["custom_objects"].items()}
    self.model = self.function = models.load(path, objects)

  def observe(self, stage: str) -> Any:
    if stage == OUTPUTS:
      return pack(subject.leaves(self.function(self.inputs)))
    if stage == GRADIENTS:
      weights = self.model.trainable_variables
      return pack(gradients(self.function, self.inputs, weights))
    targets = unpack(self.job["targets"])
    return pack(train(self.model, self.inputs, targets, self.job["training"]))


_loaded = _Loaded()
load, observe = _loaded.load, _loaded.observe
