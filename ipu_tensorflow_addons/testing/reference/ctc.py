"""Computes CTC by listing every path, which suits only tiny inputs."""

from __future__ import annotations

import collections
import itertools

import numpy as np


def softmax(logits: np.ndarray) -> np.ndarray:
  logits = np.asarray(logits, np.float64)
  exponentials = np.exp(logits - logits.max(-1, keepdims=True))
  return exponentials / exponentials.sum(-1, keepdims=True)


def labellings(logits: np.ndarray, blank: int) -> dict[tuple[int, ...], float]:
  """Returns the probability of each labelling of one sequence, `[T, C]`."""
  steps, classes = logits.shape
  probabilities = softmax(logits)
  totals: dict[tuple[int, ...], float] = collections.defaultdict(float)
  for path in itertools.product(range(classes), repeat=steps):
    labels = tuple(c for c, _ in itertools.groupby(path) if c != blank)
    totals[labels] += probabilities[
      np.arange(steps), np.array(path, int)
    ].prod()
  return totals


def mean_loss(
  labels: np.ndarray,
  logits: np.ndarray,
  label_lengths: np.ndarray,
  lengths: np.ndarray,
  blank: int,
) -> np.ndarray:
  """Returns the mean negative log-likelihood, for `[T, B, C]` logits."""
  likelihoods = [
    labellings(logits[:length, b], blank)[tuple(labels[b, : label_lengths[b]])]
    for b, length in enumerate(lengths)
  ]
  with np.errstate(divide="ignore"):
    return -np.log(likelihoods).mean(keepdims=True)


def best_labellings(
  logits: np.ndarray, lengths: np.ndarray, blank: int, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
  """Returns what `CTCInferenceLayer` does when its beam drops nothing."""
  steps, batch, _ = logits.shape
  scores = np.full((batch, count), -np.inf)
  sizes = np.zeros((batch, count), np.int32)
  labels = np.full((batch, count, steps), blank, np.int32)
  for b, length in enumerate(lengths):
    totals = labellings(logits[:length, b], blank)
    ranked = sorted(totals, key=totals.__getitem__, reverse=True)
    for rank, labelling in enumerate(ranked[:count]):
      scores[b, rank] = np.log(totals[labelling])
      sizes[b, rank] = len(labelling)
      labels[b, rank, : len(labelling)] = labelling
  return scores, sizes, labels
