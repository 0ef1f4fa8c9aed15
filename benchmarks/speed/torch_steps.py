"""Builds each workload's step in PyTorch, with results in Keras's layout."""

from __future__ import annotations

import functools
from typing import Any, Callable, Sequence

import numpy as np
import torch
from torch.nn import functional

from benchmarks.speed import workloads

_Step = Callable[[], Sequence[Any]]


def _passes(
  forward: Callable[[torch.Tensor], torch.Tensor],
  weights: Sequence[torch.Tensor],
  arrays: workloads.Arrays,
  training: bool,
) -> _Step:
  """Returns a step for the output and, in training, the input's gradient.

  The step computes the weights' gradients too, but does not return them.
  """
  x = torch.tensor(arrays["x"], requires_grad=True)
  dy = torch.tensor(arrays["dy"])

  def step() -> list[torch.Tensor]:
    with torch.set_grad_enabled(training):
      y = forward(x)
    if not training:
      return [y]
    return [y.detach(), torch.autograd.grad(y, [x, *weights], dy)[0]]

  return step


def _parameters(arrays: Sequence[np.ndarray]) -> list[torch.Tensor]:
  return [torch.tensor(array, requires_grad=True) for array in arrays]


@functools.singledispatch
def make_step(workload: workloads.Workload, training: bool) -> _Step | None:
  """Returns a workload's step, or None if PyTorch has nothing of the kind."""
  return None


@make_step.register
def _recurrent_step(workload: workloads.Recurrent, training: bool) -> _Step:
  arrays, units = workload.arrays(), workload.units
  kernel, recurrent_kernel, bias = arrays["weights"]
  if workload.cell == "LSTM":
    weights = [kernel, recurrent_kernel, bias, 0 * bias]
  else:  # Its gates are r, z and n, where Keras's are z, r and n.
    order = np.arange(3 * units).reshape(3, units)[[1, 0, 2]].ravel()
    weights = [w[..., order] for w in (kernel, recurrent_kernel, *bias)]
  layer = getattr(torch.nn, workload.cell)(units, units, batch_first=True)
  for parameter, weight in zip(layer.parameters(), weights):
    parameter.data.copy_(torch.tensor(weight.T))
  parameters = list(layer.train(training).parameters())
  return _passes(lambda x: layer(x)[0], parameters, arrays, training)


@make_step.register
def _normalization_step(
  workload: workloads.Normalization, training: bool
) -> _Step:
  arrays = workload.arrays()
  weights = _parameters(arrays["weights"])

  def forward(x: torch.Tensor) -> torch.Tensor:
    if not workload.groups:
      return functional.layer_norm(x, x.shape[-1:], *weights, workloads.EPSILON)
    # These are views, so it runs its kernel for channels that come last.
    return functional.group_norm(
      x.permute(0, 3, 1, 2), workload.groups, *weights, workloads.EPSILON
    ).permute(0, 2, 3, 1)

  return _passes(forward, weights, arrays, training)


@make_step.register
def _ctc_step(workload: workloads.Ctc, training: bool) -> _Step:
  x, *others = workload.arrays().values()
  labels, label_lengths, lengths = map(torch.tensor, others)

  def loss(x: torch.Tensor) -> torch.Tensor:
    return functional.ctc_loss(
      x.log_softmax(-1), labels, lengths, label_lengths, reduction="none"
    ).mean(0, keepdim=True)

  return _passes(loss, [], {"x": x, "dy": np.ones(1, np.float32)}, training)


@make_step.register
def _update_step(workload: workloads.Update, training: bool) -> _Step | None:
  if workload.rule != "Adam":
    return None
  arrays = workload.arrays()
  weights = _parameters(arrays.pop("weights"))
  for weight, gradient in zip(weights, arrays["gradients"]):
    weight.grad = torch.tensor(gradient)
  optimizer = torch.optim.Adam(
    weights, workloads.STEP_RATE, eps=1e-7, fused=True
  )
  results = [weight.detach() for weight in weights]

  def step() -> list[torch.Tensor]:
    optimizer.step()
    return results

  return step


@make_step.register
def _encoder_step(workload: workloads.Encoder, training: bool) -> _Step:
  arrays = workload.arrays()
  mask, weights = torch.tensor(arrays["mask"]), arrays["weights"]
  block = torch.nn.TransformerEncoderLayer(
    workload.features,
    workload.heads,
    workload.hidden,
    dropout=0,
    layer_norm_eps=workloads.EPSILON,
    batch_first=True,
  )
  projections = [np.hstack(weights[0:6:2]), np.hstack(weights[1:6:2])]
  output, first_norm, dense = weights[6:8], weights[8:10], weights[10:14]
  in_order = [*projections, *output, *dense, *first_norm, *weights[14:]]
  for parameter, weight in zip(block.parameters(), in_order):
    parameter.data.copy_(torch.tensor(weight.T))
  return _passes(
    lambda x: block(x, src_key_padding_mask=~mask) * mask[..., None],
    list(block.parameters()),
    arrays,
    training,
  )


def prepare(name: str, row: workloads.Row) -> _Step | None:
  """Returns the row's step. PyTorch is one contender, so `name` is unused."""
  return make_step(row.workload, row.training)
