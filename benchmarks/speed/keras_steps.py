"""Builds each workload's step from our classes, or from stock Keras's."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import types
from typing import Any, Callable, Optional, Sequence

import numpy as np
import tensorflow as tf
from tensorflow import keras

from benchmarks.speed import workloads
from ipu_tensorflow_addons._typing import Layer, Nest, Optimizer, Variable
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.keras import layers, optimizers

_Step = Callable[[], Sequence[Any]]
_MaybeStep = Optional[_Step]


def _common_spec(first: np.ndarray, second: np.ndarray) -> tf.TensorSpec:
  """Returns the spec of two arrays, with None for the sizes that differ."""
  shape = [a if a == b else None for a, b in zip(first.shape, second.shape)]
  return tf.TensorSpec(shape, first.dtype)


@dataclasses.dataclass(frozen=True)
class Contender:
  """One way to do a workload in TensorFlow.

  Attributes:
    ours: Whether it uses this package's classes, in place of stock Keras's.
    xla: Whether the step asks for XLA. Ours never does, so that it is measured
      as users get it.
    training: Whether a step takes gradients.
  """

  ours: bool
  xla: bool
  training: bool

  @property
  def layers(self) -> types.ModuleType:
    return layers if self.ours else keras.layers

  def step(self, function: Callable[..., Any], *arrays: Nest) -> _Step:
    """Returns a step that calls the traced function on these arrays."""
    traced = tf.function(function, jit_compile=self.xla or None)
    return functools.partial(
      traced, *tf.nest.map_structure(tf.constant, arrays)
    )

  def passes(
    self,
    forward: Callable[..., tf.Tensor],
    weights: Sequence[Variable],
    x: np.ndarray,
    dy: np.ndarray,
    *others: np.ndarray,
  ) -> _Step:
    """Returns a step for the output and, in training, all its gradients."""

    def run(x: tf.Tensor, dy: tf.Tensor, *others: tf.Tensor) -> list[tf.Tensor]:
      if not self.training:
        return [forward(x, *others)]
      with tf.GradientTape() as tape:
        tape.watch(x)
        y = forward(x, *others)
      return [y, *tape.gradient(y, [x, *weights], dy)]

    return self.step(run, x, dy, *others)

  def layer_passes(self, layer: Layer, arrays: workloads.Arrays) -> _Step:
    """Returns the `passes` of a layer, with the workload's weights."""
    layer.build(arrays["x"].shape)
    layer.set_weights(arrays["weights"])
    forward = functools.partial(layer, training=self.training)
    return self.passes(forward, layer.weights, arrays["x"], arrays["dy"])

  def group_norm(self, groups: int) -> Layer:
    options = {"strided_channel_grouping": False} if self.ours else {}
    return self.layers.GroupNormalization(
      groups, epsilon=workloads.EPSILON, **options
    )

  def optimizer(self, rule: str, rate: float) -> Optimizer:
    if self.ours:
      return getattr(optimizers, f"{rule}IpuOptimizer")(rate, epsilon=1e-7)
    return getattr(keras.optimizers, rule.capitalize())(rate, epsilon=1e-7)

  def epoch(
    self, stack: Sequence[Layer], arrays: workloads.Arrays
  ) -> _MaybeStep:
    """Returns a step that is a whole call of `fit`, and gives its loss."""
    if self.xla and not KERAS_3:  # Keras 2.6's `compile` has no such option.
      return None
    options = {"jit_compile": self.xla} if KERAS_3 and not self.ours else {}
    batches = arrays["batches"]
    specs = tuple(map(_common_spec, batches[0], batches[1]))
    dataset = tf.data.Dataset.from_generator(
      lambda: batches, output_signature=specs
    ).apply(tf.data.experimental.assert_cardinality(len(batches)))
    model = keras.Sequential(
      [keras.Input(specs[0].shape[1:], dtype=specs[0].dtype.name), *stack]
    )
    generator = np.random.default_rng(0)
    model.set_weights(
      [generator.normal(0, 0.1, weight.shape) for weight in model.weights]
    )
    model.compile(
      self.optimizer("Adam", workloads.LEARNING_RATE),
      keras.losses.SparseCategoricalCrossentropy(from_logits=True),
      **options,
    )
    return lambda: model.fit(dataset, verbose=0, shuffle=False).history["loss"]


@functools.singledispatch
def make_step(workload: workloads.Workload, contender: Contender) -> _MaybeStep:
  """Returns a workload's step, or None if the contender cannot do it."""
  raise NotImplementedError(workload)


@make_step.register
def _recurrent_step(
  workload: workloads.Recurrent, contender: Contender
) -> _Step:
  layer = getattr(contender.layers, workload.cell)
  return contender.layer_passes(
    layer(workload.units, return_sequences=True), workload.arrays()
  )


@make_step.register
def _normalization_step(
  workload: workloads.Normalization, contender: Contender
) -> _Step:
  if workload.groups:
    layer = contender.group_norm(workload.groups)
  else:
    layer = contender.layers.LayerNormalization(epsilon=workloads.EPSILON)
  return contender.layer_passes(layer, workload.arrays())


@make_step.register
def _ctc_step(workload: workloads.Ctc, contender: Contender) -> _MaybeStep:
  if contender.xla and not KERAS_3:  # That XLA cannot compile the stock loss.
    return None
  layer = layers.CTCLoss(from_logits=True)

  def loss(x: tf.Tensor, labels: tf.Tensor, *lengths: tf.Tensor) -> tf.Tensor:
    if contender.ours:
      return layer(labels, x, *lengths)
    # TensorFlow's C++ kernel is the quickest that Keras users have. It needs
    # sparse labels, and XLA dense ones.
    given = labels if contender.xla else tf.sparse.from_dense(labels)
    losses = tf.nn.ctc_loss(given, x, *lengths, blank_index=0)
    return tf.reduce_mean(losses, keepdims=True)

  x, *others = workload.arrays().values()
  return contender.passes(loss, [], x, np.ones(1, np.float32), *others)


@make_step.register
def _update_step(workload: workloads.Update, contender: Contender) -> _Step:
  arrays = workload.arrays()
  variable = keras.Variable if KERAS_3 else tf.Variable
  weights = list(map(variable, arrays.pop("weights")))
  optimizer = contender.optimizer(workload.rule, workloads.STEP_RATE)
  if KERAS_3:
    optimizer.build(weights)

  def update(gradients: Sequence[tf.Tensor]) -> None:
    optimizer.apply_gradients(zip(gradients, weights))

  traced_update = contender.step(update, arrays["gradients"])

  def step() -> Sequence[Variable]:
    traced_update()
    return weights

  return step


class StockEncoder(keras.layers.Layer):
  """A transformer's encoder block, made of stock layers."""

  def __init__(self, workload: workloads.Encoder) -> None:
    super().__init__()
    self.supports_masking = True
    stock, size = keras.layers, workload.features
    self.attention = stock.MultiHeadAttention(
      workload.heads, size // workload.heads
    )
    self.first_norm = stock.LayerNormalization()
    self.expand = stock.Dense(workload.hidden, "relu")
    self.contract = stock.Dense(size)
    self.second_norm = stock.LayerNormalization()

  def call(self, x: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    x = self.first_norm(x + self.attention(x, x, attention_mask=mask[:, None]))
    x = self.second_norm(x + self.contract(self.expand(x)))
    return tf.where(mask[..., None], x, 0.0)


@make_step.register
def _encoder_step(workload: workloads.Encoder, contender: Contender) -> _Step:
  x, dy, mask, weights = workload.arrays().values()
  if contender.ours:
    layer = layers.EffectiveTransformer(
      workload.features,
      workload.batch,
      num_attention_heads=workload.heads,
      attention_head_size=workload.features // workload.heads,
      feed_forward_size=workload.hidden,
    )
  else:
    layer = StockEncoder(workload)
  layer(x[:1], mask=mask[:1])
  layer.set_weights(
    [a.reshape(w.shape) for a, w in zip(weights, layer.weights)]
  )
  return contender.passes(
    lambda x, mask: layer(x, mask=mask), layer.weights, x, dy, mask
  )


@make_step.register
def _tagger_step(
  workload: workloads.Tagger, contender: Contender
) -> _MaybeStep:
  stack = [
    contender.layers.Embedding(workload.words, workload.units),
    contender.layers.LSTM(workload.units, return_sequences=True),
    contender.layers.LayerNormalization(),
    keras.layers.Dense(workload.classes),
  ]
  return contender.epoch(stack, workload.arrays())


@make_step.register
def _convnet_step(
  workload: workloads.Convnet, contender: Contender
) -> _MaybeStep:
  stack = []
  for _ in range(3):
    stack += [
      keras.layers.Conv2D(workload.channels, 3, padding="same", use_bias=False),
      contender.group_norm(workload.groups),
      keras.layers.ReLU(),
    ]
  stack += [
    keras.layers.GlobalAveragePooling2D(),
    keras.layers.Dense(workload.classes),
  ]
  return contender.epoch(stack, workload.arrays())


@make_step.register
def _varying_shapes_step(
  workload: workloads.VaryingShapes, contender: Contender
) -> _MaybeStep:
  if contender.xla:  # It would compile for each shape.
    return None
  arrays, turns = workload.arrays(), itertools.count()
  lstm = contender.layers.LSTM(workload.units, return_sequences=True)
  norm = contender.layers.LayerNormalization(epsilon=workloads.EPSILON)
  for layer in (lstm, norm):
    layer.build(arrays["x"].shape)
  lstm.set_weights(arrays["weights"])
  spec = tf.TensorSpec([None, None, workload.units])

  def passes(x: tf.Tensor, dy: tf.Tensor) -> list[tf.Tensor]:
    with tf.GradientTape() as tape:
      y = norm(lstm(x))
    return [y, *tape.gradient(y, [*lstm.weights, *norm.weights], dy)]

  def step() -> Sequence[Any]:
    """Runs a new function on each shape, so that first calls are timed."""
    signature = [spec, spec] if workload.has_signature else None
    traced = tf.function(passes, input_signature=signature)
    for rows, steps in workload.shapes(next(turns)):
      results = traced(arrays["x"][:rows, :steps], arrays["dy"][:rows, :steps])
    return results

  return step


def prepare(name: str, row: workloads.Row) -> _MaybeStep:
  """Returns the row's step for "ours", "plain", "keras" or "keras_xla"."""
  contender = Contender(
    ours="keras" not in name, xla=name == "keras_xla", training=row.training
  )
  return make_step(row.workload, contender)
