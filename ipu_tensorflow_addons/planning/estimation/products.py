"""Counts the FLOPs of matrix products and convolutions: two for each term."""

from __future__ import annotations

import math
from typing import Callable

import tensorflow as tf

Elements = Callable[[tf.Tensor], int]


def _product(sizes: tf.TensorShape) -> int:
  return math.prod(size or 1 for size in sizes) if sizes.rank else 1


def _einsum_terms(op: tf.Operation) -> int:
  """Returns how many terms each element of an einsum's result sums."""
  operands, result = op.get_attr("equation").decode().split("->")
  sizes: dict[str, int] = {}
  for letters, operand in zip(operands.split(","), op.inputs):
    left, _, right = letters.partition("...")
    axes = [*range(len(left)), *range(-len(right), 0)]
    for letter, axis in zip(left + right, axes):
      sizes[letter] = max(sizes.get(letter, 1), operand.shape[axis] or 1)
  return math.prod(size for name, size in sizes.items() if name not in result)


def flops(op: tf.Operation, elements: Elements) -> int:
  """Returns an operation's FLOPs, or 0 if it is not a product."""
  kind, inputs = op.type, op.inputs
  if kind.startswith(("MatMul", "BatchMatMul")):
    transposed = op.get_attr("transpose_b" if kind == "MatMul" else "adj_y")
    terms = inputs[1].shape[-1 if transposed else -2] or 1
  elif kind == "Einsum" and len(inputs) == 2:
    terms = _einsum_terms(op)
  elif kind in ("Conv", "Conv2D", "Conv3D"):
    terms = _product(inputs[1].shape[:-1])
  elif kind == "DepthwiseConv2dNative":
    terms = _product(inputs[1].shape[:2])
  elif kind in ("Conv2DBackpropInput", "Conv3DBackpropInputV2"):
    # A transposed convolution spreads each input over the kernel.
    return 2 * elements(inputs[2]) * _product(inputs[1].shape[:-1])
  else:
    return 0
  return 2 * elements(op.outputs[0]) * terms
