"""Runs a published sentence encoder on EffectiveTransformer, and times it.

It downloads sentence-transformers/all-MiniLM-L6-v2 from Hugging Face, and
checks the results against that model's ONNX export. Beside TensorFlow, it needs
the packages huggingface_hub, onnxruntime, safetensors and tokenizers 1.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any, Callable

import numpy as np
import onnxruntime
import safetensors.numpy
import tensorflow as tf
import tokenizers
from huggingface_hub import hf_hub_download
from tensorflow import keras

from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.sdk import stack

_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_PUBLISHED_EXPORT = "Xenova/all-MiniLM-L6-v2"
_TOLERANCE = 1e-5
_TIMED_CALLS = 15
# A block's parts, in the order of EffectiveTransformer's weights.
_PARTS = (
  "attention.self.query",
  "attention.self.key",
  "attention.self.value",
  "attention.output.dense",
  "attention.output.LayerNorm",
  "intermediate.dense",
  "output.dense",
  "output.LayerNorm",
)
SENTENCES = [
  "Hello.",
  "The train leaves at noon.",
  "Is there any milk left in the fridge?",
  "She planted tomatoes along the south wall, where the bricks stay warm.",
  "The committee met twice in March and, having failed to agree on a budget, "
  "asked the treasurer to prepare three alternatives before the summer.",
  "Rain is likely tomorrow.",
  "A compiler turns a program into instructions that a processor can carry "
  "out.",
  "When the tide went out, the children walked across the sand to the island, "
  "collected mussels from the rocks below the old lighthouse, and came back "
  "an hour before dark with wet boots, a full bucket and a story about a seal "
  "that nobody at home believed.",
]

Block = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def our_block(config: Any, weights: list[np.ndarray]) -> Block:
  size, heads = config["hidden_size"], config["num_attention_heads"]
  block = layers.EffectiveTransformer(
    size,
    max_batch_size=1,
    num_attention_heads=heads,
    attention_head_size=size // heads,
    feed_forward_size=config["intermediate_size"],
    feed_forward_activation=config["hidden_act"],
    layer_norm_epsilon=config["layer_norm_eps"],
  )
  block.build((None, None, size))
  block.set_weights(weights)
  return lambda x, mask: block(x, mask=mask)


def stock_block(config: Any, weights: list[np.ndarray]) -> Block:
  size, heads = config["hidden_size"], config["num_attention_heads"]
  stock, epsilon = keras.layers, config["layer_norm_eps"]
  x, mask = keras.Input((None, size)), keras.Input((None,), dtype="bool")
  attention = stock.MultiHeadAttention(heads, size // heads)
  y = x + attention(x, x, attention_mask=mask[:, None, :])
  y = stock.LayerNormalization(epsilon=epsilon)(y)
  wide = stock.Dense(config["intermediate_size"], config["hidden_act"])(y)
  y = stock.LayerNormalization(epsilon=epsilon)(y + stock.Dense(size)(wide))
  block = keras.Model([x, mask], y)
  block.set_weights(
    [w.reshape(v.shape) for w, v in zip(weights, block.weights)]
  )
  return lambda x, mask: block([x, mask])


def encoder(
  make_block: Callable[..., Block],
  config: Any,
  published: dict[str, np.ndarray],
) -> Block:
  """Returns a function from ids and their mask to each token's hidden state."""

  def weights_of(name: str) -> list[np.ndarray]:
    # PyTorch keeps a kernel as [outputs, inputs].
    return [published[f"{name}.weight"].T, published[f"{name}.bias"]]

  blocks = [
    make_block(
      config,
      [
        w
        for part in _PARTS
        for w in weights_of(f"encoder.layer.{index}.{part}")
      ],
    )
    for index in range(config["num_hidden_layers"])
  ]
  words, positions, segments = (
    tf.Variable(published[f"embeddings.{kind}_embeddings.weight"])
    for kind in ("word", "position", "token_type")
  )
  norm = keras.layers.LayerNormalization(epsilon=config["layer_norm_eps"])
  norm.build((None, None, config["hidden_size"]))
  norm.set_weights(weights_of("embeddings.LayerNorm"))

  @tf.function
  def encode(ids: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    x = norm(tf.gather(words, ids) + positions[: ids.shape[1]] + segments[0])
    for block in blocks:
      x = block(x, mask)
    return x

  return encode


def tokenize(sentences: list[str]) -> tuple[np.ndarray, np.ndarray]:
  """Returns the ids, padded to the longest sentence, and which are real."""
  tokenizer = tokenizers.Tokenizer.from_file(
    hf_hub_download(_MODEL, "tokenizer.json")
  )
  encodings = list(map(tokenizer.compile().encode, sentences))
  lengths = np.array([sum(x.attention_mask) for x in encodings])
  mask = np.arange(lengths.max()) < lengths[:, None]
  ids = np.zeros(mask.shape, np.int64)
  ids[mask] = np.concatenate([x.ids[:n] for x, n in zip(encodings, lengths)])
  return ids, mask


def published_states(ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
  path = hf_hub_download(_PUBLISHED_EXPORT, "onnx/model.onnx")
  inputs = {
    "input_ids": ids,
    "attention_mask": mask.astype(np.int64),
    "token_type_ids": np.zeros_like(ids),
  }
  return onnxruntime.InferenceSession(path).run(None, inputs)[0]


def embeddings(states: np.ndarray, mask: np.ndarray) -> np.ndarray:
  """Returns each sentence's embedding: its mean state, at unit length."""
  total = np.sum(states * mask[..., None], axis=1)
  return total / np.linalg.norm(total, axis=1, keepdims=True)


def main() -> None:
  argparse.ArgumentParser(description=__doc__).parse_args()
  config = json.loads(Path(hf_hub_download(_MODEL, "config.json")).read_bytes())
  published = safetensors.numpy.load_file(
    hf_hub_download(_MODEL, "model.safetensors")
  )
  ids, mask = tokenize(SENTENCES)
  expected = published_states(ids, mask)
  encoders = {
    "ours": encoder(our_block, config, published),
    "stock Keras": encoder(stock_block, config, published),
  }

  times: dict[str, list[float]] = {name: [] for name in encoders}
  for _ in range(
    1 + _TIMED_CALLS
  ):  # They take turns, so both meet any other load.
    for name, encode in encoders.items():
      start = time.perf_counter()
      encode(ids, mask).numpy()
      times[name].append(time.perf_counter() - start)

  states = encoders["ours"](ids, mask).numpy()
  in_states = np.abs(states - expected)[mask].max()
  in_embeddings = np.abs(
    embeddings(states, mask) - embeddings(expected, mask)
  ).max()
  lengths = mask.sum(axis=1)
  print(f"{len(ids)} sentences of {lengths.min()} to {lengths.max()} tokens")
  print(
    f"Largest difference from the published model: {in_embeddings:.1e} in the "
    f"embeddings, {in_states:.1e} in the states"
  )
  for name, (first, *later) in times.items():
    print(
      f"{name}: {statistics.median(later) * 1e3:.0f} ms for the batch, after a "
      f"first call of {first:.1f} s"
    )
  print(f"Ran on {stack.describe()}")
  if not max(in_states, in_embeddings) <= _TOLERANCE:
    sys.exit(f"That is more than {_TOLERANCE}.")


if __name__ == "__main__":
  main()
