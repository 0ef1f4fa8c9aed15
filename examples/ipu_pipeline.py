"""Trains a TensorFlow 1 pipeline on handwritten digits, and checks its weights.

The same network is then trained on the host, with no pipeline, on whole groups
of micro-batches. This is an ordinary IPU program. Without a Poplar SDK, run it
on the IPU model:

    ipu-addons run examples/ipu_pipeline.py

The data is from E. Alpaydin and C. Kaynak's Optical Recognition of Handwritten
Digits, in the UCI Machine Learning Repository, by way of scikit-learn.
"""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np
import tensorflow.compat.v1 as tf
from sklearn import datasets, model_selection
from tensorflow.python import ipu

from ipu_tensorflow_addons.sdk import stack

_STAGES, _REPLICAS = 2, 2
_MICRO_BATCH_SIZE, _GROUP_SIZE = 8, 4
_IMAGES_PER_UPDATE = _MICRO_BATCH_SIZE * _GROUP_SIZE * _REPLICAS
_TRAINING_IMAGES = 1408
_LEARNING_RATE = 0.1
_HIDDEN_UNITS = 32
_TOLERANCE = 1e-4


def dense(x: tf.Tensor, units: int, name: str) -> tf.Tensor:
  """Applies a dense layer, whose first weights are the same in every graph."""
  values = np.random.default_rng(units).normal(0, 0.1, (x.shape[1], units))
  with tf.variable_scope(name):
    kernel = tf.get_variable("kernel", initializer=values.astype(np.float32))
    bias = tf.get_variable("bias", [units], initializer=tf.zeros_initializer())
  return x @ kernel + bias


def first_stage(
  rate: tf.Tensor, images: tf.Tensor, labels: tf.Tensor
) -> Sequence[tf.Tensor]:
  # A stage cannot close over a tensor, so the rate goes from one to the next.
  return rate, tf.tanh(dense(images, _HIDDEN_UNITS, "hidden")), labels


def second_stage(
  rate: tf.Tensor, features: tf.Tensor, labels: tf.Tensor
) -> Sequence[tf.Tensor]:
  losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
    labels=labels, logits=dense(features, 10, "output")
  )
  return rate, tf.reduce_mean(losses)


def optimizer_function(rate: tf.Tensor, loss: tf.Tensor) -> Any:
  momentum = tf.train.MomentumOptimizer(rate, 0.9)
  optimizer = ipu.optimizers.CrossReplicaOptimizer(momentum)
  return ipu.pipelining_ops.OptimizerFunctionOutput(optimizer, loss)


def batches(data: Sequence[np.ndarray], size: int) -> tf.data.Dataset:
  dataset = tf.data.Dataset.from_tensor_slices(tuple(data))
  return dataset.batch(size, drop_remainder=True).repeat()


def train_pipelined(
  data: Sequence[np.ndarray], epochs: int
) -> list[np.ndarray]:
  """Returns the weights after training on two replicas of two stages."""
  config = ipu.config.IPUConfig()
  config.auto_select_ipus = _STAGES * _REPLICAS
  config.configure_ipu_system()

  with tf.Graph().as_default(), tf.Session() as session:
    infeed = ipu.ipu_infeed_queue.IPUInfeedQueue(
      batches(data, _MICRO_BATCH_SIZE)
    )
    outfeed = ipu.ipu_outfeed_queue.IPUOutfeedQueue()
    rate = tf.placeholder(tf.float32, [])

    def one_epoch(rate: tf.Tensor) -> tf.Operation:
      return ipu.pipelining_ops.pipeline(
        [first_stage, second_stage],
        gradient_accumulation_count=_GROUP_SIZE,
        repeat_count=_TRAINING_IMAGES // _IMAGES_PER_UPDATE,
        inputs=[rate],
        infeed_queue=infeed,
        outfeed_queue=outfeed,
        optimizer_function=optimizer_function,
        outfeed_loss=True,
        reduction_method="mean",
      )

    with ipu.scopes.ipu_scope("/device:IPU:0"):
      epoch = ipu.ipu_compiler.compile(one_epoch, [rate])
    losses = outfeed.dequeue()
    session.run([infeed.initializer, tf.global_variables_initializer()])
    for number in range(1, epochs + 1):
      session.run(epoch, {rate: _LEARNING_RATE})
      print(f"Epoch {number}: loss {session.run(losses).mean():.3f}")
    return session.run(tf.trainable_variables())


def train_on_host(data: Sequence[np.ndarray], epochs: int) -> list[np.ndarray]:
  """Returns the weights after the same updates, each from one large batch."""
  with tf.Graph().as_default(), tf.Session() as session:
    iterator = tf.data.make_one_shot_iterator(batches(data, _IMAGES_PER_UPDATE))
    rate, loss = second_stage(
      *first_stage(_LEARNING_RATE, *iterator.get_next())
    )
    update = tf.train.MomentumOptimizer(rate, 0.9).minimize(loss)
    session.run(tf.global_variables_initializer())
    for _ in range(epochs * _TRAINING_IMAGES // _IMAGES_PER_UPDATE):
      session.run(update)
    return session.run(tf.trainable_variables())


def compare(epochs: int = 5) -> tuple[float, float]:
  """Returns the held-out accuracy, and the largest difference of a weight."""
  digits = datasets.load_digits()
  train_x, test_x, train_y, test_y = model_selection.train_test_split(
    (digits.data / 16).astype(np.float32),
    digits.target.astype(np.int32),
    train_size=_TRAINING_IMAGES,
    random_state=0,
  )
  weights = train_pipelined([train_x, train_y], epochs)
  expected = train_on_host([train_x, train_y], epochs)
  logits = np.tanh(test_x @ weights[0] + weights[1]) @ weights[2] + weights[3]
  return (
    float(np.mean(logits.argmax(axis=1) == test_y)),
    max(float(np.abs(a - b).max()) for a, b in zip(weights, expected)),
  )


def main() -> None:
  accuracy, difference = compare()
  device = "an IPU model" if ipu.utils.running_on_ipu_model() else "IPUs"
  print(f"Held-out accuracy: {accuracy:.1%}")
  print(f"Largest difference from the unpipelined weights: {difference:.1e}")
  print(f"Ran on {device}: {stack.describe()}")
  if not difference < _TOLERANCE:
    raise SystemExit("The pipeline has trained to other weights.")


if __name__ == "__main__":
  main()
