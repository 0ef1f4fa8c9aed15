"""Computes time-major recurrent layers one sequence and one step at a time."""

from __future__ import annotations

from typing import Callable, Sequence

import numpy as np

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
  "hard_sigmoid": lambda x: np.clip(x / 5 + 1 / 2, 0, 1),
  "relu": lambda x: np.maximum(x, 0),
  "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
  "softmax": lambda x: np.exp(x) / np.exp(x).sum(),
  "tanh": np.tanh,
}


def _unroll(
  step: Callable[..., Sequence[np.ndarray]],
  shape: Sequence[int],
  initial: Sequence[np.ndarray],
  lengths: np.ndarray | None,
) -> tuple[np.ndarray, ...]:
  """Returns the outputs and the final state, given `step(t, b, *state)`."""
  final = [np.array(part, np.float64) for part in initial]
  outputs = np.zeros((*shape[:2], final[0].shape[1]))
  for b in range(shape[1]):
    for t in range(shape[0] if lengths is None else lengths[b]):
      for part, value in zip(final, step(t, b, *(part[b] for part in final))):
        part[b] = value
      outputs[t, b] = final[0][b]
  return (outputs, *final)


def lstm(
  x: np.ndarray,
  weights: Sequence[np.ndarray],
  state: Sequence[np.ndarray],
  lengths: np.ndarray | None = None,
  activations: Sequence[str] = ("tanh", "sigmoid"),
) -> tuple[np.ndarray, ...]:
  """Returns the outputs, h and c, for Keras's weights and the state (h, c)."""
  kernel, recurrent_kernel, bias = (np.asarray(w, np.float64) for w in weights)
  activate, gate = (ACTIVATIONS[name] for name in activations)

  def step(t: int, b: int, h: np.ndarray, c: np.ndarray) -> list[np.ndarray]:
    i, f, g, o = np.split(x[t, b] @ kernel + h @ recurrent_kernel + bias, 4)
    c = gate(f) * c + gate(i) * activate(g)
    return [gate(o) * activate(c), c]

  return _unroll(step, x.shape, state, lengths)


def gru(
  x: np.ndarray,
  weights: Sequence[np.ndarray],
  h: np.ndarray,
  lengths: np.ndarray | None = None,
  activations: Sequence[str] = ("tanh", "sigmoid"),
  attention: np.ndarray | None = None,
) -> tuple[np.ndarray, ...]:
  """Returns the outputs and h. Two rows of biases mean `reset_after`."""
  kernel, recurrent_kernel, biases = (
    np.asarray(w, np.float64) for w in weights
  )
  activate, gate = (ACTIVATIONS[name] for name in activations)
  reset_after = biases.ndim == 2
  bias, recurrent_bias = biases if reset_after else (biases, 0 * biases)
  r_z, r_r, r_n = np.split(recurrent_kernel, 3, axis=1)
  d_z, d_r, d_n = np.split(recurrent_bias, 3)

  def step(t: int, b: int, h: np.ndarray) -> list[np.ndarray]:
    x_z, x_r, x_n = np.split(x[t, b] @ kernel + bias, 3)
    z, r = gate(x_z + h @ r_z + d_z), gate(x_r + h @ r_r + d_r)
    n = activate(x_n + (r * (h @ r_n + d_n) if reset_after else (r * h) @ r_n))
    if attention is not None:
      z = (1 - attention[t, b]) * z
    return [z * h + (1 - z) * n]

  return _unroll(step, x.shape, [h], lengths)
