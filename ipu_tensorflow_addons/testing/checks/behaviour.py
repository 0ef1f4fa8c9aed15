"""Records a model's outputs, gradients and training, for a comparison.

`check_serialization` uses it on the original model, and again in the process
that loads the saved one.
"""

from __future__ import annotations

import base64
import importlib
import operator
import sys
from typing import Any, Callable, Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Model, Nest, Variable
from ipu_tensorflow_addons.compat import models, tf_internals
from ipu_tensorflow_addons.testing.checks import subject

# The stages of a comparison, in order.
OUTPUTS, GRADIENTS, TRAINING = "outputs", "gradients", "training"
# The format of a SavedModel that is only for inference.
EXPORT = "export"

_STEPS = 2  # An optimizer's decay rates show only in the second.


def pack(nest: Nest) -> Nest:
  """Returns a nest of tensors, of any dtype, in a form that JSON can hold."""

  def text(tensor: tf.Tensor) -> str:
    data = tf.io.serialize_tensor(tensor).numpy()
    return base64.b64encode(data).decode()

  return tf.nest.map_structure(lambda x: None if x is None else text(x), nest)


def unpack(nest: Nest) -> Nest:
  """Returns the nest of tensors that `pack` was given."""

  def tensor(text: str) -> tf.Tensor:
    data = base64.b64decode(text)
    dtype = tf_internals.TensorProto.FromString(data).dtype
    return tf.io.parse_tensor(data, dtype)

  return tf.nest.map_structure(lambda x: None if x is None else tensor(x), nest)


def _loss(outputs: Nest) -> tf.Tensor:
  """Returns a weighted sum of the float outputs, the same in any process."""
  generator = np.random.default_rng(0)
  total = tf.zeros([])
  for y in filter(subject.is_float, subject.leaves(outputs)):
    factors = generator.normal(size=y.shape).astype(np.float32)
    y = tf.cast(y, tf.float32)
    total += tf.reduce_sum(tf.where(tf.math.is_finite(y), y, 0) * factors)
  return total


def gradients(
  function: Callable[[Nest], Nest], inputs: Nest, weights: Sequence[Variable]
) -> list[tf.Tensor | None]:
  """Returns a loss's gradients for the float inputs, and then the weights."""
  floats = list(filter(subject.is_float, subject.leaves(inputs)))
  with tf.GradientTape() as tape:
    tape.watch(floats)
    loss = _loss(function(inputs))
  return list(map(subject.dense, tape.gradient(loss, [*floats, *weights])))


def train(
  model: Model, inputs: Nest, targets: Nest, training: bool
) -> list[tf.Tensor]:
  """Trains a model for two steps, and returns its weights.

  With `targets`, the steps are Keras's own. Without them, they descend a fixed
  weighted sum of the outputs.
  """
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
  """Returns where another process can import a class or a function from.

  That is a directory for `sys.path`, a module and a name in it, or None if the
  definition cannot be imported.
  """
  name = definition.__module__
  file = getattr(sys.modules.get(name), "__file__", None)
  if name == "__main__" or "<" in definition.__qualname__ or not file:
    return None
  depth = name.count(".") + 1
  if file.endswith("__init__.py"):
    depth += 1
  root = file.rsplit("/", depth)[0]
  return [root, name, definition.__qualname__]


def _import(root: str, module: str, name: str) -> Any:
  if root not in sys.path:  # pytest can import a module that is not on it.
    sys.path.append(root)
  return operator.attrgetter(name)(importlib.import_module(module))


class _Loaded:
  """The model that this process loaded last, with the inputs to try it on."""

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

  def observe(self, stage: str) -> Nest:
    """Runs one stage on the model, and returns the packed tensors."""
    if stage == OUTPUTS:
      return pack(subject.leaves(self.function(self.inputs)))
    if stage == GRADIENTS:
      weights = self.model.trainable_variables
      return pack(gradients(self.function, self.inputs, weights))
    targets = unpack(self.job["targets"])
    return pack(train(self.model, self.inputs, targets, self.job["training"]))


# The parent process calls these two by name.
_loaded = _Loaded()
load, observe = _loaded.load, _loaded.observe
