"""Pretrains a small BERT in float16 through a pipeline, and serves it.

This is an ordinary IPU program, with a C++ operation, for `poprun`. Without a
Poplar SDK, run it on the IPU model, with a stand-in for that operation:

    ipu-addons run --instances 2 --ipus-per-replica 2 \\
        --ops examples/ipu_bert_ops.py examples/ipu_bert.py

The language is made up: each sentence counts upwards from a random word. So a
masked word can be told only from its neighbours and their positions.
"""

from __future__ import annotations

import argparse
import tempfile
from typing import Any

import numpy as np
import popdist
import popdist.tensorflow
import tensorflow as tf
from tensorflow import keras
from tensorflow.python import ipu
from tensorflow.python.ipu.distributed import popdist_strategy

from ipu_tensorflow_addons.keras import layers, optimizers
from ipu_tensorflow_addons.sdk import stack

_WORDS = _MASK = 20  # The mask's id comes after those of the words.
_LENGTH, _MASKED, _WIDTH = 8, 2, 32
_BATCH_SIZE, _GROUP, _STAGES = 16, 4, 2


def sentences(count: int, seed: int) -> tuple[list[np.ndarray], np.ndarray]:
  """Returns masked sentences with the masks' places, and the hidden words."""
  random = np.random.default_rng(seed)
  words = (random.integers(_WORDS, size=(count, 1)) + range(_LENGTH)) % _WORDS
  positions = random.random((count, _LENGTH)).argsort()[:, :_MASKED]
  hidden = np.take_along_axis(words, positions, 1)
  np.put_along_axis(words, positions, _MASK, 1)
  inputs = [words.astype(np.int32), positions.astype(np.int32)]
  return inputs, hidden.astype(np.int32)


class Embeddings(keras.layers.Layer):
  """Adds the embedding of each word to that of its position."""

  def __init__(self, **kwargs: Any) -> None:
    super().__init__(**kwargs)
    self.words = layers.Embedding(_WORDS + 1, _WIDTH)
    self.positions = layers.Embedding(_LENGTH, _WIDTH)

  def call(self, ids: tf.Tensor) -> tf.Tensor:
    return self.words(ids) + self.positions(tf.range(_LENGTH)[None])


class GatherPositions(keras.layers.Layer):
  """Picks the masked places of each sentence, with a C++ operation."""

  def call(self, states: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    outs = {
      "output_types": [states.dtype],
      "output_shapes": [positions.shape.concatenate(states.shape[-1:])],
    }
    return ipu.custom_ops.precompiled_user_op(
      [states, positions], "libbatch_gather.so", outs=outs
    )[0]


def encode(x: tf.Tensor) -> tf.Tensor:
  """Applies one new block of a transformer."""
  attended = keras.layers.MultiHeadAttention(2, _WIDTH // 2)(x, x)
  x = layers.LayerNormalization()(x + attended)
  wide = keras.layers.Dense(2 * _WIDTH, "gelu")(x)
  return layers.LayerNormalization()(x + keras.layers.Dense(_WIDTH)(wide))


def build_model() -> keras.Model:
  """Returns the model, with one block on an IPU and the rest on another."""
  ids = keras.Input((_LENGTH,), _BATCH_SIZE, name="ids", dtype="int32")
  positions = keras.Input(
    (_MASKED,), _BATCH_SIZE, name="positions", dtype="int32"
  )
  states = encode(layers.LayerNormalization()(Embeddings()(ids)))
  states = encode(keras.layers.Activation("linear", name="second")(states))
  logits = keras.layers.Dense(_WORDS)(GatherPositions()(states, positions))
  model = keras.Model([ids, positions], logits)

  stage, assignments = 0, model.get_pipeline_stage_assignment()
  for assignment in assignments:
    stage += assignment.layer.name == "second"
    assignment.pipeline_stage = stage
  model.set_pipeline_stage_assignment(assignments)
  model.set_pipelining_options(gradient_accumulation_steps_per_replica=_GROUP)
  return model


def sum_over_replicas(pairs: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
  """In a pipeline, IPU Keras's loss scaling leaves this to the program."""
  return [(ipu.cross_replica_ops.cross_replica_sum(g), w) for g, w in pairs]


def pretrain(epochs: int) -> keras.Model:
  config = ipu.config.IPUConfig()
  popdist.tensorflow.set_ipu_config(config, ipus_per_replica=_STAGES)
  config.configure_ipu_system()
  tf.random.set_seed(0)
  keras.mixed_precision.set_global_policy("float16")

  with popdist_strategy.PopDistStrategy().scope():
    model = build_model()
    adam = optimizers.AdamIpuOptimizer(
      0.01,
      m_dtype=tf.float32,
      v_dtype=tf.float32,
      gradient_transformers=[sum_over_replicas],
    )
    model.compile(
      keras.ipu.optimizers.ALSOptimizer(adam),
      keras.losses.SparseCategoricalCrossentropy(from_logits=True),
      steps_per_execution=_GROUP,
    )
    inputs, hidden = sentences(2048, seed=1 + popdist.getInstanceIndex())
    verbose = 0 if popdist.getInstanceIndex() else 2
    model.fit(inputs, hidden, _BATCH_SIZE, epochs, verbose=verbose)
  return model


def serve(directory: str) -> float:
  """Returns an export's accuracy on new sentences. It needs only TensorFlow."""
  loaded = tf.saved_model.load(directory)
  hits = []
  for seed in range(1000, 1010):
    (ids, positions), hidden = sentences(_BATCH_SIZE, seed)
    outputs = loaded.signatures["serving_default"](ids=ids, positions=positions)
    hits.append(np.argmax(outputs["logits"], -1) == hidden)
  return float(np.mean(hits))


def main() -> None:
  parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
  )
  parser.add_argument("--epochs", type=int, default=4)
  model = pretrain(parser.parse_args().epochs)

  weights = np.concatenate([w.ravel() for w in model.get_weights()])
  spread = np.ptp(ipu.distributed.allgather(weights), axis=0).max()
  if popdist.getInstanceIndex():
    return
  with tempfile.TemporaryDirectory() as directory:
    model.export_for_ipu_serving(directory, output_names="logits")
    accuracy = serve(directory)
  device = "an IPU model" if ipu.utils.running_on_ipu_model() else "IPUs"
  print(f"Loss scale: {float(model.optimizer.loss_scaling_factor):.0f}")
  print(f"Largest difference between the instances' weights: {spread}")
  print(f"Served accuracy on masked words: {accuracy:.1%}")
  print(f"Ran on {device}: {stack.describe()}")


if __name__ == "__main__":
  main()
